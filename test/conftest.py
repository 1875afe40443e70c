"""Settings and fixtures of all tests."""

import os
import time
from pathlib import Path

import pytest
from hypothesis import settings

from marl_core.utils.garbage_collection import reduce_collections

TEST_DIRECTORY = Path(__file__).parent
LONG_TEST_TIMEOUT_S = 1200

pytest.register_assert_rewrite("support")
reduce_collections()
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"  # a message field of the wrong type then raises
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Give the tests outside `unit/` a longer timeout than that of pyproject.toml."""
    for item in items:
        if item.path.relative_to(TEST_DIRECTORY).parts[0] != "unit":
            item.add_marker(pytest.mark.timeout(LONG_TEST_TIMEOUT_S))


@pytest.fixture(autouse=True)
def isolate_test(tmp_path, monkeypatch):
    """Run each test in an empty working directory, and outside the user's ROS domain."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ROS_DOMAIN_ID", raising=False)
    monkeypatch.setenv("ROS_LOG_DIR", str(tmp_path / "log"))


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Each torch device. The CUDA case is skipped on a machine without a GPU."""
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device is available")
    return request.param


@pytest.fixture
def listener(monkeypatch):
    """An rclpy node outside the team, on a free ROS domain that the test's runs inherit."""
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    from marl_nodes.ros.discovery import reserve_free_domain

    monkeypatch.setenv("ROS_DOMAIN_ID", str(reserve_free_domain()))
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("listener")
    yield node
    time.sleep(1)  # Fast DDS can hang if it is torn down while other nodes are leaving
    node.destroy_node()
    rclpy.shutdown()
