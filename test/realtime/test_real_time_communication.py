"""Teammates communicate in a real-time world."""

from pathlib import Path

import numpy as np
from marl_msgs.msg import Share

from marl_nodes.ros import qos_profiles
from support.agents import FULL_COMMUNICATION, read_checkpoint_bytes
from support.commands import start_team
from support.topic_probe import TopicProbe

TOPIC = "/robot2/share"


def test_robots_communicate_and_drop_an_invalid_message_with_a_warning(listener):
    overrides = (
        *FULL_COMMUNICATION,
        "communication.every=5",
        "learner.algorithm=q",
        "learner.team_reward=false",
        "task.episode_steps=60",
        "robots=3",
        "robots.robot3.team=prey",
        "world=emulated",
        "episodes=2",
        "report=false",
    )
    probe = TopicProbe(listener)
    probe.subscribe(Share, TOPIC)
    publisher = listener.create_publisher(Share, TOPIC, qos_profiles.DURABLE_SHORT)
    with start_team("run", *overrides, name="pursuit") as (process, _):
        probe.spin_until(lambda: probe.messages[TOPIC] or process.poll() is not None)
        assert process.poll() is None, process.stderr.read()
        probe.spin_until(lambda: publisher.get_subscription_count() == 2)  # the probe and robot1
        publisher.publish(Share(run=probe.messages[TOPIC][0].run, step=999, policy=[np.nan]))
        stdout, stderr = process.communicate(timeout=200)
    assert process.returncode == 0, stderr
    logs = "".join(file.read_text() for file in Path("log").rglob("*.log")) + stdout + stderr
    assert "dropped what robot2 shared: it holds numbers that are not finite" in logs
    assert all(np.frombuffer(arrays["visits"]).any() for arrays in read_checkpoint_bytes("run"))
