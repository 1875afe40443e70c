"""A run's files have the settings that its nodes actually used."""

from contextlib import ExitStack
from pathlib import Path

from marl_core.bags.step_reader import StepReader
from marl_core.loading.loader import load_experiment
from marl_core.storage.run_directory import compute_stored_settings_digest, read_summary
from marl_core.storage.run_metadata import read_run_metadata
from marl_nodes.ros.discovery import reserve_free_domain
from support.commands import wait_for_result
from support.nodes import FORAGING_NODES, start_node


def test_a_learners_parameters_are_in_the_settings_file_and_in_the_bag():
    common_parameters = ("world=twin", "episodes=1", "task.episode_steps=20", "out=run")
    parameters_by_namespace = {
        "/": (),
        "/swift": ("shaping.tau=2.0", "learn=false"),
        "/steady": ("policy=untrained",),
    }
    domain = reserve_free_domain()
    with ExitStack() as stack:
        processes = []
        for executable, namespace in FORAGING_NODES:
            parameters = (*common_parameters, *parameters_by_namespace[namespace])
            node = start_node(executable, domain, *parameters, namespace=namespace)
            processes.append(stack.enter_context(node))
        for process in processes:
            wait_for_result(process)

    directory = Path("run")
    for experiment in (load_experiment("run/experiment.yaml"), StepReader(directory).experiment):
        swift, steady = experiment.robots
        assert (swift.shaping.tau, swift.frozen) == (2, True)
        assert (steady.shaping.tau, steady.frozen) == (3, False)
        assert experiment.learn
    assert read_run_metadata(directory).settings == compute_stored_settings_digest(directory)
    summary = read_summary(directory)
    assert summary["changes"] == []
    assert summary["bag"] == str((directory / "bag").absolute())
    assert summary["policies"] == {"swift": "pretrained", "steady": "untrained"}
    assert list(summary["task_differences"]["swift"]) == ["task.episode_steps"]
