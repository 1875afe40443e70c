"""Replace the indices of a version 1 training state by robot names.

Version 1 numbered the agents in the order of a sort key that ended in their learner settings as
JSON. This module rebuilds that key, from the field order of version 1.

An *agent* acts and learns for a group of robots with the same learner settings. The *runner* is the
training loop. An *opponent pool* holds past policies for self-play, and a *communicator* exchanges
data with one robot's teammates.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_core import to_json

from marl_core.env.turn_schedule import TurnSchedule
from marl_core.storage.tensor_file import Arrays

# The settings in the order of version 1, under their version 2 names. Each learner has a subset.
COMMON_FIELDS = (
    "algorithm", "actions", "behaviours", "action_repeat", "gamma", "idle_penalty", "team_reward",
    "team_weight", "team_radius",
)  # fmt: skip
DEEP_FIELDS = (
    "hidden", "learning_rate", "shared", "n_step", "advantage_learning_alpha", "batch_size",
    "buffer_size", "warmup", "update_every", "target_every", "epsilon", "exploration_fraction",
    "cql_weight", "hysteresis", "mixing", "friends", "rollout_length", "epochs", "minibatches",
    "gae_lambda", "clip_range", "entropy_coefficient", "action_std",
)  # fmt: skip
TABULAR_FIELDS = (
    "features", "until", "exploration", "epsilon", "learning_rate", "schedule", "power", "decay",
    "half_life", "initial", "temperature", "temperature_decay", "fuzzy_tolerance", "selection",
    "objective", "friends", "tracking", "exorl_sigma", "step", "step_half_life", "start",
    "losing_step_ratio", "keep_policy", "hysteresis", "samples", "plan_every", "prior_std",
    "credit", "r_actions", "memory", "neighbours", "progress", "units", "radius", "trace_decay",
    "action_std", "actor_rate_ratio", "goal",
)  # fmt: skip
ENCODER_FIELDS = (
    "kind", "inputs", "levels", "awareness", "groups", "tilings", "prototypes", "nearest",
    "samples",
)  # fmt: skip

_INDEXED_KEY = re.compile(r"(agents|opponent_pools|communicators)\.(\d+)\.(.*)")


class AgentDescription(NamedTuple):
    """What version 1 sorted an agent by. `marl.training.grouping.GroupKey` explains the fields."""

    name: str  # of its first robot
    team: str  # "" if teams may share an agent
    origin: str  # a frozen policy's source, "loaded" if it continues a saved policy, or ""
    # When the robots move, their action names, and whether they use diminishing reward.
    interface: tuple[TurnSchedule, tuple[str, ...], bool] | None
    learner_settings: str


def has_indexed_agents(arrays: Arrays) -> bool:
    """Return whether a runner's state is from version 1. No robot's name is a number."""
    return any(_INDEXED_KEY.fullmatch(key) for key in arrays)


def convert_indices_to_names(
    arrays: Arrays,
    agents: Sequence[AgentDescription],
    pool_agents: Sequence[AgentDescription],
    robot_names: Sequence[str],
) -> Arrays:
    """Return a runner's state with names for indices. An index that is out of range is kept.

    Args:
        arrays: The state, with keys relative to the runner.
        agents: The runner's agents, apart from those of opponent pools.
        pool_agents: The agents of its opponent pools.
        robot_names: All robots of the experiment.
    """
    pool_names = sort_agent_names(pool_agents)
    names_by_container = {
        "agents": [*sort_agent_names(agents), *pool_names],
        "opponent_pools": pool_names,
        "communicators": robot_names,
    }
    renamed = {}
    for key, array in arrays.items():
        match = _INDEXED_KEY.fullmatch(key)
        if match:
            container, index, suffix = match.groups()
            names = names_by_container[container]
            if int(index) < len(names):
                key = f"{container}.{names[int(index)]}.{suffix}"
        renamed[key] = array
    return renamed


def sort_agent_names(agents: Sequence[AgentDescription]) -> list[str]:
    """Return the agents' names in the order of their version 1 indices."""
    return [agent.name for agent in sorted(agents, key=_build_sort_key)]


def _build_sort_key(agent: AgentDescription) -> tuple[str, str, str, bytes]:
    interface_text = ""
    if agent.interface is not None:
        turn, action_names, has_diminishing_reward = agent.interface
        turn_text = f"Turn(first={turn.start}, end={turn.end}, round={turn.period})"
        interface_text = f"({turn_text}, {action_names}, {not has_diminishing_reward})"

    # Two keys are compared up to the first value that differs, so the field names do not matter.
    settings = json.loads(agent.learner_settings)
    specific_fields = DEEP_FIELDS if "hidden" in settings else TABULAR_FIELDS
    settings = _order_fields(settings, [*COMMON_FIELDS, *specific_fields])
    if isinstance(settings.get("features"), dict):
        settings["features"] = _order_fields(settings["features"], ENCODER_FIELDS)
    return agent.team, agent.origin, interface_text, to_json(settings)


def _order_fields(settings: Mapping[str, Any], field_names: Sequence[str]) -> dict[str, Any]:
    """Return `settings` with the keys of `field_names` first, in that order."""
    ordered = {name: settings[name] for name in field_names if name in settings}
    return ordered | dict(settings)
