"""Decide which robots share one `Agent`, and so act and learn in one batched call.

Robots of a group have separate parameters unless `learner.shared` is set. The group is also the
team of a centralised algorithm: a MAPPO critic or a QMIX mixer sees exactly its robots.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from marl_core.agents.resolved_policy import ResolvedPolicy
from marl_core.env.specs import TaskSpec
from marl_core.env.turn_schedule import TurnSchedule
from marl_core.learners.deep.settings import DeepSettings
from marl_core.settings.experiment import ExperimentSettings


class PolicyInterface(NamedTuple):
    """What the tables of a learner depend on, besides its settings."""

    turn: TurnSchedule  # the steps in which the robot moves, in a turn-based game
    action_names: tuple[str, ...]
    has_diminishing_reward: bool  # its recent reward is then part of its state


class GroupKey(NamedTuple):
    """Robots share an agent if and only if their keys are equal."""

    team: str  # "" if teams may share an agent
    # The policy's source if the robot does not learn. If it learns: "loaded" if it continues a
    # saved policy at its final exploration rate, and otherwise "".
    origin: str
    interface: PolicyInterface | None  # None if it cannot differ, or does not matter
    learner_settings: str  # as JSON


def group_agents(
    experiment: ExperimentSettings,
    task_spec: TaskSpec,
    resolved_policies: Sequence[ResolvedPolicy],
) -> list[list[ResolvedPolicy]]:
    """Partition the robots by `get_group_key`. Groups and their members are in robot order."""
    groups = defaultdict(list)
    for policy in resolved_policies:
        groups[get_group_key(experiment, task_spec, policy)].append(policy)
    return list(groups.values())


def get_group_key(
    experiment: ExperimentSettings, task_spec: TaskSpec, policy: ResolvedPolicy
) -> GroupKey:
    """Return the key of the robot `policy.robot_index`. Robots with equal keys share an agent."""
    robot = experiment.robots[policy.robot_index]
    metadata = policy.metadata
    is_centralized = robot.learner.requires_centralized_training

    # In a finite Markov game every player has its own tables, so one agent can serve both teams.
    can_mix_teams = task_spec.markov_game is not None and not is_centralized

    if not policy.is_learning:
        origin = policy.source
    elif policy.parameters is not None and not is_centralized:
        origin = "loaded"
    else:
        origin = ""  # a centralised team stays together, even if only some of it was loaded

    # A robot's network has the same inputs with and without diminishing reward.
    interface = None
    if not (task_spec.has_physics and isinstance(metadata.learner, DeepSettings)):
        interface = PolicyInterface(
            turn=task_spec.turns[policy.robot_index],
            action_names=metadata.actions,
            has_diminishing_reward=metadata.shaping.function != "none",
        )

    return GroupKey(
        team="" if can_mix_teams else robot.team,
        origin=origin,
        interface=interface,
        learner_settings=metadata.learner.model_dump_json(),
    )
