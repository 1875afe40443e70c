"""Learner nodes communicate over topics exactly as robots in one process do."""

from pathlib import Path

from marl_msgs.msg import Share

from marl_core.loading.loader import load_experiment
from marl_nodes.tools import sros2_policy
from support.agents import FULL_COMMUNICATION, create_training_runner, read_checkpoint_bytes
from support.commands import start_team, wait_for_result
from support.topic_probe import TopicProbe

EPISODE_COUNT = 12


def test_nodes_learn_the_same_tables_as_one_process(listener):
    overrides = (*FULL_COMMUNICATION, "communication.every=7", "robots=3", "report=false")
    overrides += (f"episodes={EPISODE_COUNT}",)
    probe = TopicProbe(listener)
    probe.subscribe(Share, "/robot1/share")
    with start_team("run", *overrides, name="hunter_grid") as (process, _):
        probe.spin_until(lambda: process.poll() is not None)
        step_count = wait_for_result(process)["steps"]
    # A team plays the episodes from 0.
    runner = create_training_runner(load_experiment("hunter_grid", overrides), first_episode=0)
    for _ in range(step_count + EPISODE_COUNT):
        runner.step()
    runner.save_checkpoints(0, Path("in_process"))
    assert read_checkpoint_bytes("run") == read_checkpoint_bytes("in_process")
    assert any(message.policy for message in probe.messages["/robot1/share"])


def test_security_policy_permits_the_topic_only_with_communication():
    experiment = load_experiment(
        "q", ["communication.episodes=true", "communication.policies=experts"]
    )
    assert sros2_policy.generate_policy(experiment).count("/swift/share") == 2
    assert "share" not in sros2_policy.generate_policy(load_experiment("q"))
