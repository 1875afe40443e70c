"""The pretrained policy files, and the experiments that use them by default."""

import pytest

from marl_core.agents.default_policies import load_experiment_for_execution
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.errors import UserError
from marl_core.learners.registry import ALGORITHMS
from marl_core.storage.checkpoint import load_checkpoint
from marl_core.tasks.registry import get_task_spec
from marl_core.utils.paths import POLICIES_DIRECTORY, list_shipped_experiments
from support.algorithms import CLASSIC_ALGORITHMS
from support.experiments import evaluate_on_twin

MAX_TEAM_BYTES = 2_000_000


def test_every_pretrained_policy_is_small_and_is_the_default_of_an_experiment():
    used_arrays = set()
    for name in list_shipped_experiments():
        experiment = load_experiment_for_execution(name, [], "team")
        # Finite games, the examples of each algorithm and classic learners start untrained.
        is_trained_by_user = (
            get_task_spec(experiment).markov_game is not None
            or name in ALGORITHMS
            or experiment.learner.algorithm in CLASSIC_ALGORITHMS
        )
        expected_source = "untrained" if is_trained_by_user else "pretrained"
        for policy in resolve_policies(experiment, "eval"):
            assert policy.source in (expected_source, "scripted")
            used_arrays |= {array.tobytes() for array in (policy.parameters or {}).values()}

    for team_directory in POLICIES_DIRECTORY.iterdir():
        paths = list(team_directory.iterdir())
        assert sum(path.stat().st_size for path in paths) < MAX_TEAM_BYTES
        for path in paths:
            _, parameters = load_checkpoint(path)
            assert parameters["actor.0.weights"].tobytes() in used_arrays


def test_a_policy_for_another_role_is_rejected():
    with pytest.raises(UserError, match="it is a hunter in pursuit, not a prey in pursuit"):
        evaluate_on_twin("pursuit", "teams.prey.policy=pretrained")
