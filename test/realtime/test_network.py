"""A team on lossy Wi-Fi, with each computer in a separate network namespace."""

import os
import sys

from support.commands import wait_for_result
from support.files import REPOSITORY_ROOT
from support.processes import start_process


def test_team_tolerates_packet_loss_and_the_partition_of_one_robot():
    user_options = [] if os.getuid() == 0 else ["--map-root-user"]
    scenario_command = [sys.executable, "-m", "support.network_emulation"]
    python_path = f"{REPOSITORY_ROOT / 'test'}{os.pathsep}{os.environ.get('PYTHONPATH', '')}"
    with start_process(
        ["unshare", *user_options, "--net", "--mount", *scenario_command], PYTHONPATH=python_path
    ) as process:
        results = wait_for_result(process)
    print(results)
    assert results["partition_stop_latency_s"] < 0.5
    assert results["frozen_driver_stop_latency_s"] < 0.5
    assert not results["uses_shared_memory"]
    assert results["moving_fraction_before_rearming"] == 0
    assert results["exited_launcher_count"] == 0
    assert results["moving_fraction_with_loss"] > 0.7
    assert results["teammate_moving_fraction_in_partition"] > 0.7
    assert results["moving_fraction_after_rearming"] > 0.7
