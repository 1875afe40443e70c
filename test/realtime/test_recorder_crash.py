"""What remains of a run whose processes are all killed at once."""

import os
import random
import signal
import time
from pathlib import Path

import pytest
from marl_msgs.msg import State

from marl_core.bags.step_reader import StepReader
from marl_core.storage.checkpoint import get_checkpoint_path, load_checkpoint
from support.bags import read_with_rosbags
from support.commands import UNBOUNDED_RUN, start_team
from support.in_process import run_command, run_json
from support.topic_probe import TopicProbe

STATES_PER_EPISODE = 51  # in UNBOUNDED_RUN
MESSAGES_PER_STEP = 5  # the state, and an observation and an action for each robot


@pytest.mark.parametrize("seed", range(2))
def test_after_a_kill_only_the_last_second_is_missing_and_checkpoints_load(listener, seed):
    probe = TopicProbe(listener)
    arrival_times = {}  # by episode and step

    def on_state(state):
        arrival_times.setdefault((state.episode, state.step), time.time())

    listener.create_subscription(State, "/marl/state", on_state, 9)
    with start_team("run", "world=twin", *UNBOUNDED_RUN, "checkpoint_every=0.1") as (process, _):
        probe.spin_until(lambda: arrival_times)
        probe.spin_for(random.Random(seed).uniform(1.5, 4))
        os.killpg(process.pid, signal.SIGKILL)
        kill_time = time.time()

    complete_steps = [
        (step.episode, step.step)
        for step in StepReader(Path("run")).read_steps()
        if len(step.records) == MESSAGES_PER_STEP
    ]
    step_count = len(complete_steps)
    assert complete_steps == [divmod(index, STATES_PER_EPISODE) for index in range(step_count)]
    due_steps = [key for key, arrival_time in arrival_times.items() if arrival_time < kill_time - 1]
    assert complete_steps[-1] >= max(due_steps)
    for robot_name in ("swift", "steady"):
        metadata, _ = load_checkpoint(get_checkpoint_path(Path("run"), robot_name))
        assert metadata.robot == robot_name
    assert run_json("bag", "info", "run")["torn"]
    repaired_bag = run_json("bag", "repair", "run/bag")["repaired"]
    assert len(read_with_rosbags(repaired_bag)["/marl/state"]) >= step_count
    assert run_command("report", "run").returncode == 0
