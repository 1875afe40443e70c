"""Observe a real-time team from an rclpy node of the test."""

import math
import sys
import time
from collections import defaultdict
from typing import NamedTuple

import rclpy
from geometry_msgs.msg import TwistStamped

from marl_nodes.ros import qos_profiles


class Command(NamedTuple):
    """A message on a robot's `cmd_vel`."""

    time: float  # its stamp, in seconds on the wall clock
    is_nonzero: bool


class TopicProbe:
    """Collects the messages of the subscribed topics in `messages`, while it spins."""

    def __init__(self, node):
        self.node = node
        self.messages = defaultdict(list)

    def subscribe(self, message_type, *topics):
        for topic in topics:
            self.node.create_subscription(
                message_type, topic, self.messages[topic].append, qos_profiles.BEST_EFFORT_FAN_IN
            )

    def spin_for(self, seconds):
        deadline = time.monotonic() + seconds
        self.spin_until(lambda: time.monotonic() > deadline, seconds + 60)

    def spin_until(self, condition, seconds=150):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"timed out waiting for {condition}"
            rclpy.spin_once(self.node, timeout_sec=0.01)

    def get_commands(self, robot, since=0.0):
        """Return the robot's commands in order. The first call subscribes to them."""
        commands = []
        for message in self._get_command_messages(robot):
            stamp = message.header.stamp
            is_nonzero = bool(message.twist.linear.x or message.twist.angular.z)
            commands.append(Command(stamp.sec + stamp.nanosec / 1e9, is_nonzero))
        return sorted(command for command in commands if command.time >= since)

    def _get_command_messages(self, robot):
        topic = f"/{robot}/cmd_vel"
        if topic not in self.messages:
            self.subscribe(TwistStamped, topic)
        return self.messages[topic]

    def has_moved(self, robot, since=0.0):
        return any(command.is_nonzero for command in self.get_commands(robot, since))

    def wait_until_moving(self, robot):
        """Wait until the robot executes its actions. A pose check only turns, and then stops."""
        messages = self._get_command_messages(robot)
        start_time = time.time()

        def is_driving():
            last_commands = self.get_commands(robot, start_time)[-3:]
            nonzero_count = sum(command.is_nonzero for command in last_commands)
            return nonzero_count == 3 and messages[-1].twist.linear.x != 0

        self.spin_until(is_driving)

    def measure_stop_latency(self, robot, inject_fault, duration_s=1.0):
        """Return the seconds from `inject_fault()` to the first command of the final zeros."""
        self.wait_until_moving(robot)
        fault_time = time.time()
        inject_fault()
        self.spin_for(duration_s)
        commands = self.get_commands(robot, fault_time)
        nonzero_times = [command.time for command in commands if command.is_nonzero]
        last_nonzero_time = max(nonzero_times, default=fault_time)
        zero_times = [command.time for command in commands if command.time > last_nonzero_time]
        latency_s = min(zero_times, default=math.inf) - fault_time
        print(f"zero after {latency_s:.3f} s", file=sys.stderr)
        return latency_s
