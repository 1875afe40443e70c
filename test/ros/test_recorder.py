"""The recorder in real teams. `rosbags`, which shares no code with it, reads its bags."""

import json
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from marl_msgs.msg import State

from marl_core.bags import messages
from marl_core.storage.checkpoint import get_checkpoint_path, load_checkpoint
from support.bags import read_with_rosbags
from support.commands import MARL_COMMAND, start_team, wait_for_result
from support.files import count_episodes
from support.in_process import run_json
from support.nodes import FROZEN_TWIN
from support.processes import wait_until

FILL_DISK_SCRIPT = """
until [ -s disk/run/footage.safetensors ]; do sleep 0.05; done
cat /dev/zero > disk/filler || sleep 3
rm disk/filler
"""


def test_a_bag_has_each_step_once_despite_suspended_nodes():
    overrides = ("episodes=8", "task.episode_steps=500", "split_mb=0.5", "report=false")
    with start_team("run", *FROZEN_TWIN, *overrides, "--namespace", "lab") as (process, pids):
        for episode_count, node_name in ((1, "/lab/recorder"), (4, "/lab/swift/learner")):
            wait_until(lambda minimum=episode_count: count_episodes("run") >= minimum)
            os.kill(pids[node_name], signal.SIGSTOP)
            time.sleep(2.5)  # long enough to fill the backlog, and to cause retransmissions
            os.kill(pids[node_name], signal.SIGCONT)
        result = wait_for_result(process)

    messages_by_topic = read_with_rosbags(result["bag"])
    robot_topics = [
        f"/lab/{robot_name}/{topic}"
        for robot_name in ("swift", "steady")
        for topic in ("observation", "action")
    ]
    expected_steps = [(episode, step) for episode in range(8) for step in range(501)]
    for topic in ("/lab/marl/state", *robot_topics):
        steps = [(message.episode, message.step) for message in messages_by_topic.pop(topic)]
        assert steps == expected_steps, topic
    # test_team_topics.py checks that none of these topics has a private value.
    other_topics = {f"/lab/marl/{name}" for name in ("episode", "scene", "experiment", "changes")}
    assert set(messages_by_topic) == other_topics
    assert [message.episode for message in messages_by_topic["/lab/marl/episode"]] == [*range(9)]
    settings = json.loads(messages_by_topic["/lab/marl/experiment"][0].data)["experiment"]
    assert (settings["policy"], settings["task"]["episode_steps"]) == ("pretrained", 500)
    assert len(list(Path("run/bag").glob("*.mcap"))) > 2
    assert run_json("bag", "verify", "run")["checked"] == 8 * 501


def test_the_type_hashes_are_those_of_ros(listener):
    listener.create_publisher(State, "/state", 1)
    (publisher,) = listener.get_publishers_info_by_topic("/state")
    expected_hash = f"RIHS01_{bytes(publisher.topic_type_hash.value).hex()}"
    assert messages.make_topic("/state", messages.STATE).type_hash == expected_hash


@pytest.mark.parametrize(
    ("disk_size_mb", "concurrent_script"),
    [(3, ""), (30, FILL_DISK_SCRIPT)],
    ids=["filled_by_the_bag", "filled_by_another_program"],
)
def test_on_a_full_disk_recording_stops_and_the_run_continues(disk_size_mb, concurrent_script):
    arguments = ("team", "foraging", *FROZEN_TWIN, "episodes=9", "--out", "disk/run", "--json")
    script = f"""
        mkdir disk
        mount -t tmpfs -o size={disk_size_mb}m tmpfs disk
        {shlex.join([*MARL_COMMAND, *arguments])} > result.json &
        {concurrent_script}
        wait $!
        cp -r disk/run run
    """
    command = ["unshare", "--map-root-user", "--mount", "bash", "-ec", script]
    completed = subprocess.run(command, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stderr
    assert "Traceback" not in completed.stderr
    assert "recording stopped near episode" in completed.stderr
    assert "The run continues" in completed.stderr
    result = json.loads(Path("result.json").read_text())
    assert result["episodes"] == count_episodes("run") == 9
    assert not result["interrupted"]
    assert "recording stopped" in result["bag_error"]
    assert load_checkpoint(get_checkpoint_path(Path("run"), "swift"))
    assert 500 < run_json("bag", "verify", "run")["checked"] < 9000
