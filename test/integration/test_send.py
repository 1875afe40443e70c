"""`marl send`, with local directories as the robots' addresses."""

from pathlib import Path

from marl_core.loading.loader import load_experiment
from support.in_process import run_command


def test_failure_for_one_robot_does_not_prevent_the_transfer_to_another():
    completed = run_command(
        "send",
        "foraging",
        "world=robots",
        "policy=pretrained",
        "robots.swift.address=no/such/directory",
        "robots.steady.address=on_steady",
    )
    assert completed.returncode == 1
    assert "swift: FAILED" in completed.stdout
    policy_paths = sorted(Path("on_steady/policies").resolve().iterdir())
    assert len(policy_paths) == 2
    received_experiment = load_experiment("on_steady")
    assert sorted(Path(robot.policy) for robot in received_experiment.robots) == policy_paths
