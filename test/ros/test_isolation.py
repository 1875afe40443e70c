"""The transports, access rights and stop channels of drivers and of the operator's commands."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from marl_nodes.onboard import stop_socket
from marl_nodes.ros import discovery, qos_profiles
from marl_nodes.tools import sros2_policy
from support.experiments import load_foraging
from support.files import REPOSITORY_ROOT

DRIVER_STARTUP_SCRIPT = """
import rclpy
from marl_nodes.ros import discovery, transport
discovery.configure_discovery()
transport.disable_shared_memory()
rclpy.init()
node = rclpy.create_node("driver")
transport.check_no_shared_memory()
"""


@pytest.mark.parametrize(
    ("variables", "is_refused"),
    [
        ({"ROS_STATIC_PEERS": "127.0.0.1;localhost"}, False),
        ({"ROS_LOCALHOST_ONLY": "1", "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}, False),
        ({"FASTRTPS_DEFAULT_PROFILES_FILE": "lab.xml"}, True),
    ],
)
def test_a_driver_never_uses_shared_memory(variables, is_refused):
    Path("lab.xml").write_text("<profiles/>")
    environment = os.environ | {
        "MARL_NETWORK": "1",
        "ROS_DOMAIN_ID": str(discovery.reserve_free_domain()),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        **variables,
    }
    command = [sys.executable, "-c", DRIVER_STARTUP_SCRIPT]
    completed = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert completed.returncode == (1 if is_refused else 0), completed.stderr
    assert ("uses shared memory here" in completed.stderr) == is_refused


def test_the_backlog_is_within_the_default_limit_of_fast_dds():
    assert qos_profiles.DURABLE_BACKLOG.depth == qos_profiles.BACKLOG_DEPTH <= 400


def test_the_security_policy_covers_byte_arrays_a_stop_button_and_the_emergency_stop():
    experiment = load_foraging("world=robots", "profile=turtlebot4")
    policy = ElementTree.fromstring(sros2_policy.generate_policy(experiment))

    def get_allowed_names(enclave, permission):
        path = f".//enclave[@path='{enclave}']//*[@{permission}='ALLOW']/*"
        return {element.text for element in policy.iterfind(path)}

    assert "/marl/markers/_buf_cpu" in get_allowed_names("/referee", "publish")
    stop_button_topics = get_allowed_names("/stop_button", "publish")
    assert "/marl/stop" in stop_button_topics
    assert "/marl/arm" not in stop_button_topics
    assert get_allowed_names("/swift/driver", "request") == {"/swift/e_stop"}


def test_a_local_stop_is_queued_for_its_node_and_a_lookup_is_not_a_stop():
    domain = 1000  # no team can have it, so this test stops none
    listener = stop_socket.StopListener("world", domain)
    expected_node = stop_socket.LocalNode("world", domain, os.getpid(), os.getuid())
    assert expected_node in stop_socket.find_nodes()
    assert not listener.is_stop_requested()
    assert stop_socket.send_stop(domain) == [expected_node]
    assert listener.is_stop_requested()
    assert not listener.is_stop_requested()


def test_stop_without_ros_reports_that_and_installs_nothing():
    home = Path("home").absolute()
    home.mkdir()
    new_network_namespace = ["unshare", "--map-root-user", "--net"]  # it has no team to stop
    bare_python = ["env", "-i", f"HOME={home}", sys.executable, "-S"]
    command = [*new_network_namespace, *bare_python, REPOSITORY_ROOT / "marl", "stop"]
    completed = subprocess.run(command, capture_output=True, text=True)
    assert completed.returncode == 1
    assert "this Python has no rclpy" in completed.stderr
    assert list(home.iterdir()) == []
