"""The migration from the agent indices of version 1 state to robot names."""

import json

import numpy as np

from marl_core.storage.migrations.agent_order import (
    AgentDescription,
    convert_indices_to_names,
    has_indexed_agents,
    sort_agent_names,
)


def describe_agent(name, origin="", **learner_settings):
    return AgentDescription(name, "team", origin, None, json.dumps(learner_settings))


def test_agents_are_sorted_by_the_field_order_of_version_1():
    # Version 1 had `gamma` before `hidden`, whatever the order of the fields is now.
    first = describe_agent("first", hidden=[9], gamma=0.5, algorithm="dqn")
    second = describe_agent("second", hidden=[1], gamma=0.9, algorithm="dqn")
    assert sort_agent_names([second, first]) == ["first", "second"]


def test_numbers_are_compared_as_text():
    agents = [describe_agent("small", hidden=[8]), describe_agent("large", hidden=[16])]
    assert sort_agent_names(agents) == ["large", "small"]


def test_indices_become_names_and_the_agents_of_pools_come_last():
    expected_keys = {
        "agents.0.keys": "agents.learning.keys",
        "agents.1.keys": "agents.scripted.keys",
        "agents.2.keys": "agents.opponent.keys",
        "opponent_pools.0.generators.0": "opponent_pools.opponent.generators.0",
        "communicators.2.ticks": "communicators.learning.ticks",
        "iteration_count": "iteration_count",
    }
    arrays = {key: np.zeros(1) for key in expected_keys}
    renamed = convert_indices_to_names(
        arrays,
        agents=[describe_agent("scripted", origin="scripted"), describe_agent("learning")],
        pool_agents=[describe_agent("opponent")],
        robot_names=["opponent", "scripted", "learning"],
    )
    assert list(renamed) == list(expected_keys.values())
    assert has_indexed_agents(arrays)
    assert not has_indexed_agents(renamed)
