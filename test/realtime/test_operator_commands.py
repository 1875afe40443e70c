"""`marl stop` and `marl arm`, against topics that the test publishes.

`marl stop` reaches every real-time node on the computer, so these tests must run serially.
"""

from pathlib import Path

from marl_msgs.msg import Arm, Body, Floor, Report
from std_msgs.msg import Bool

from marl_core.hardware.timing import CONTROL_PERIOD_S
from marl_nodes.ros import conversions, qos_profiles
from marl_nodes.tools.operator_node import RESPONSE_TIMEOUT_S
from support.commands import MARL_COMMAND, wait_for_result
from support.files import REPOSITORY_ROOT
from support.processes import start_process
from support.topic_probe import TopicProbe

DISCOVERY_DELAY_S = RESPONSE_TIMEOUT_S + 2


def test_stop_and_arm_fail_on_a_domain_without_a_team(listener):
    with (
        start_process([*MARL_COMMAND, "stop"]) as stop,
        start_process([*MARL_COMMAND, "arm"]) as arm,
    ):
        assert "set ROS_DOMAIN_ID" in wait_for_result(stop, 1)
        assert "set ROS_DOMAIN_ID" in wait_for_result(arm, 1)


def test_stop_for_a_team_on_another_computer_needs_only_rclpy(listener):
    stop_messages = []
    listener.create_subscription(Bool, "/marl/stop", stop_messages.append, 10)
    cache_directory = Path("cache").absolute()
    with start_process(
        [*MARL_COMMAND, "stop"],
        XDG_CACHE_HOME=str(cache_directory),
        PYTHONPATH=str(REPOSITORY_ROOT / "src"),
    ) as process:
        TopicProbe(listener).spin_until(lambda: process.poll() is not None)
        stdout, stderr = process.communicate()
    assert process.returncode == 0
    assert stderr == ""
    assert not cache_directory.exists()
    assert "Without marl_msgs" in stdout
    assert stop_messages[0].data


def test_stop_and_arm_wait_for_a_driver_that_is_discovered_late(listener):
    """The world lists the driver as connected, but its reports arrive only after the timeout.

    Both commands share that delay. The reports always confirm the stop, which `arm` does not read.
    """
    floor = Floor(
        run="run",
        bodies=[Body(name="swift")],
        ages=[0.0],
        granted=[0],
        stopped=True,
        checked=[True],
        driver_connected=[True],
    )
    floor_publisher = listener.create_publisher(Floor, "/marl/floor", qos_profiles.BEST_EFFORT)
    listener.create_timer(CONTROL_PERIOD_S, lambda: floor_publisher.publish(floor))
    probe = TopicProbe(listener)
    probe.subscribe(Arm, "/marl/arm")

    def publish_report():
        report = Report(
            stamp=conversions.get_current_stamp(),
            run="run",
            ticket=1,
            armed=bool(probe.messages["/marl/arm"]),
            stopped=True,
            pose_verified=True,
        )
        report_publisher.publish(report)

    with (
        start_process([*MARL_COMMAND, "stop"]) as stop,
        start_process([*MARL_COMMAND, "arm"]) as arm,
    ):
        probe.spin_until(lambda: floor_publisher.get_subscription_count() == 2)
        probe.spin_for(DISCOVERY_DELAY_S)
        for process in (stop, arm):
            assert process.poll() is None, process.communicate()
        report_publisher = listener.create_publisher(
            Report, "/swift/report", qos_profiles.BEST_EFFORT
        )
        listener.create_timer(CONTROL_PERIOD_S, publish_report)
        probe.spin_until(lambda: stop.poll() is not None and arm.poll() is not None)
        for process, expected_line in ((stop, "/swift: stopped"), (arm, "/swift: armed")):
            stdout, stderr = process.communicate()
            assert process.returncode == 0, stderr
            assert expected_line in stdout
