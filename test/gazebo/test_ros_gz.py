"""The world file and the bridge configuration of `world=ros_gz`, against a `gz sim` server."""

import re
import subprocess
from pathlib import Path

import pytest

from marl_core.loading.loader import load_experiment
from marl_core.referee.referee import compute_initial_poses
from marl_core.tasks.registry import get_task_spec
from marl_sim.gazebo import ros_gz, subprocesses
from support.commands import run_marl
from support.processes import wait_until


def run_gz_topic(*arguments):
    command = ["gz", "topic", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout


@pytest.mark.gazebo
def test_gazebo_has_every_bridged_topic_with_its_type_and_direction():
    experiment = load_experiment("soccer", ["world=ros_gz", "robots=[{name: blue1, team: blue}]"])
    arena = get_task_spec(experiment).arena
    initial_poses = compute_initial_poses(experiment)
    Path("world.sdf").write_text(ros_gz.build_world_sdf(arena, initial_poses))
    bridge_entries = ros_gz.build_bridge_config(arena, experiment.floor)
    subprocesses.isolate_transport()
    server = subprocesses.start_process(["gz", "sim", "-s", "-r", "world.sdf"], Path("gz.log"))
    try:
        wait_until(lambda: "/model/ball/pose" in run_gz_topic("-l"))
        for entry in bridge_entries:
            section = "Publishers" if entry["direction"] == "GZ_TO_ROS" else "Subscribers"
            pattern = rf"{section} \[.*\]:\s+\S+, {entry['gz_type_name']}\s"
            assert re.search(pattern, run_gz_topic("-i", "-t", entry["gz_topic_name"])), entry
        pose_text = run_gz_topic("-e", "-n", "1", "-t", "/model/blue1/pose")
        robot_x = float(re.search(r"position {\s+x: (\S+)", pose_text)[1])
        assert robot_x == pytest.approx(initial_poses[0, 0], abs=0.01)
    finally:
        server.communicate()
    assert "[Err]" not in Path("gz.log").read_text()
    assert [entry["ros_topic_name"] for entry in bridge_entries].count("/clock") == 1


def test_missing_ros_gz_is_reported_with_its_package_name():
    completed = run_marl("team", "foraging", "world=ros_gz")
    assert completed.returncode == 2
    assert "ros-jazzy-ros-gz" in completed.stderr
    assert not Path("runs").exists()
