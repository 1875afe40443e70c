"""`marl doctor`, against topics that the test publishes."""

import math
import time
from pathlib import Path

import rclpy
from geometry_msgs.msg import Point, PoseStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import LaserScan

from marl_nodes.ros import conversions
from support.commands import MARL_COMMAND
from support.processes import start_process

LAB_EXPERIMENT = """
world: robots
policy: scripted
task: {name: foraging}
robots: [{name: swift}, {name: steady}]
"""


def run_failing_doctor(nodes, *overrides):
    """Spin `nodes` while `marl doctor` runs, and return its output."""
    Path("lab.yaml").write_text(LAB_EXPERIMENT)
    executor = SingleThreadedExecutor()
    for node in nodes:
        executor.add_node(node)
    with start_process([*MARL_COMMAND, "doctor", "lab.yaml", *overrides]) as process:
        while process.poll() is None:
            executor.spin_once(0.01)
        stdout, stderr = process.communicate()
    assert process.returncode == 1, stderr
    return stdout


def subscribe_as_base(node, message_class, topic):
    node.create_subscription(message_class, topic, lambda _message: None, 10)


def start_publishing_poses(node, body_name, period_s, position, frame_id="world", clock_error_s=0):
    publisher = node.create_publisher(PoseStamped, f"/vrpn_mocap/{body_name}/pose", 1)

    def publish_pose():
        x, y, z = position
        message = PoseStamped()
        message.header.frame_id = frame_id
        message.header.stamp = conversions.nanoseconds_to_stamp(
            time.time_ns() + clock_error_s * 10**9
        )
        message.pose.position = Point(x=x, y=y, z=z)
        publisher.publish(message)

    node.create_timer(period_s, publish_pose)


def test_doctor_reports_each_fault_with_its_fix(listener):
    subscribe_as_base(listener, Twist, "/swift/cmd_vel")
    subscribe_as_base(listener, TwistStamped, "/steady/cmd_vel")
    listener.create_publisher(Twist, "/steady/scan", 1)
    start_publishing_poses(listener, "swift", 0.03, (0.0, 0.0, 0.0), clock_error_s=5)
    start_publishing_poses(listener, "steady", 0.5, (4.0, 0.0, 0.0), frame_id="map")
    output = run_failing_doctor([listener], "profile.reliable=false")
    for expected_fix in (
        "chrony",
        "raise its rate",
        "correct floor.origin",
        "in one frame",
        "profile.stamped to false",
        "profile.reliable to true",
        "a topic of sensor_msgs/msg/LaserScan",
        "marl robot",
    ):
        assert expected_fix in output
    assert output.count("FAIL") == output.count("Fix:") == 10


def test_doctor_distinguishes_turtlebot_4_faults_from_harmless_endpoints(listener):
    viewer_node = rclpy.create_node("foxglove_bridge")
    subscribe_as_base(viewer_node, TwistStamped, "/third/cmd_vel")
    base_node = rclpy.create_node("motion_control", namespace="swift/_do_not_use")
    base_node.declare_parameter("safety_override", "none")
    subscribe_as_base(base_node, TwistStamped, "/swift/cmd_vel")
    subscribe_as_base(base_node, TwistStamped, "/steady/cmd_vel")
    listener.create_publisher(TwistStamped, "/swift/cmd_vel", 1)  # an idle joystick
    command_publisher = listener.create_publisher(TwistStamped, "/steady/cmd_vel", 1)
    listener.create_timer(0.1, lambda: command_publisher.publish(TwistStamped()))
    listener.create_publisher(Odometry, "/swift/odom", 1)  # a republisher without its base
    scan_publisher = listener.create_publisher(LaserScan, "/swift/scan", 1)
    listener.create_timer(0.1, lambda: scan_publisher.publish(LaserScan(ranges=[math.nan] * 360)))
    start_publishing_poses(listener, "swift", 0.03, (0.2, 0.35, -0.6))  # Y-up, facing along x
    output = run_failing_doctor(
        [listener, viewer_node, base_node],
        "robots=[{name: swift}, {name: steady}, {name: third}]",
        "profile=turtlebot4",
        "profile.backup_limit=false",
    )
    for expected_line in (
        "ok    /swift/cmd_vel: the base takes",
        "FAIL  /steady/cmd_vel: listener also commands it",
        "FAIL  /third/cmd_vel: no base listens",
        "FAIL  /swift/odom: it is advertised but silent",
        "FAIL  /swift/scan: almost no beam has a valid range",
        "FAIL  /vrpn_mocap/swift/pose: swift is at a height of -0.60 m",
        "FAIL  swift: its safety_override is none",
    ):
        assert expected_line in output
