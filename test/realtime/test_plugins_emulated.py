"""The example plugins on emulated robots."""

import pytest

from support.example_plugins import check_example_team


@pytest.mark.gazebo
def test_example_plugins_run_on_emulated_robots():
    check_example_team("emulated")
