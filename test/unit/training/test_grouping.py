"""Which robots share an agent."""

from dataclasses import replace

import pytest

from marl.training.grouping import group_agents
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.loading.loader import load_experiment
from marl_core.tasks.registry import get_task_spec


def list_groups(command, loaded_robot_index=None):
    """Return the robot indices of each group, in training."""
    name, *overrides = command.split()
    experiment = load_experiment(name, overrides)
    policies = resolve_policies(experiment, "train")
    if loaded_robot_index is not None:
        policies[loaded_robot_index] = replace(policies[loaded_robot_index], parameters={})
    groups = group_agents(experiment, get_task_spec(experiment), policies)
    return [[policy.robot_index for policy in group] for group in groups]


@pytest.mark.parametrize(
    ("command", "expected_groups"),
    [
        ("foraging", [[0, 1]]),
        ("foraging robots.steady.learner.gamma=0.5", [[0], [1]]),
        ("foraging robots.swift.policy=scripted", [[0], [1]]),
        ("foraging robots.swift.frozen=true robots.swift.policy=untrained", [[0], [1]]),
        # Shaping changes the inputs of a table, but not those of a network.
        ("foraging robots.steady.shaping.function=none", [[0, 1]]),
        ("q robots.steady.shaping.function=negative_step", [[0], [1]]),
        # Opposing teams share an agent only in a finite game.
        ("soccer teams.red.policy=untrained", [[0, 1], [2, 3]]),
        ("grid_soccer", [[0, 1]]),
        # Players that move in turn act at different steps.
        ("gathering", [[0], [1]]),
    ],
)
def test_robots_are_grouped_by_their_settings(command, expected_groups):
    assert list_groups(command) == expected_groups


def test_a_loaded_robot_is_separated_unless_its_team_is_centralised():
    assert list_groups("foraging", loaded_robot_index=0) == [[0], [1]]
    assert list_groups("foraging learner.algorithm=vdn", loaded_robot_index=0) == [[0, 1]]
