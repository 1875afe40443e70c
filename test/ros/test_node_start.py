"""A team of separately started nodes. `colcon test` runs this with the installed executables."""

from contextlib import ExitStack
from pathlib import Path

from marl_core.storage.run_directory import read_summary
from marl_nodes.ros.discovery import reserve_free_domain
from support.commands import SHORT_RUN, wait_for_result
from support.experiments import evaluate_on_twin
from support.nodes import FORAGING_NODES, FROZEN_TWIN, start_node


def test_the_executables_form_a_team_that_reproduces_an_evaluation():
    # This also compiles the kernels, which the nodes would otherwise do at the same time.
    expected = evaluate_on_twin("foraging", "seed=0", *SHORT_RUN)
    domain = reserve_free_domain()
    with ExitStack() as stack:
        processes = [
            stack.enter_context(
                start_node(executable, domain, *FROZEN_TWIN, *SHORT_RUN, namespace=namespace)
            )
            for executable, namespace in FORAGING_NODES
        ]
        for process in processes:
            wait_for_result(process)
    (run_directory,) = Path("runs").iterdir()
    assert read_summary(run_directory)["trajectory_sha256"] == expected["trajectory_sha256"]
