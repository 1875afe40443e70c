"""The rollout buffer and generalized advantage estimation, with environments out of phase."""

import numpy as np

from marl_core.learners.deep.rollout_buffer import ActionSamples, RolloutBuffer, compute_advantages
from marl_core.learners.spec import PolicySpec
from marl_core.learners.timestep import AgentTimeStep

SPEC = PolicySpec((0,), (0,), env_count=2, observation_size=1, action_count=2)


def add_step(buffer, step, due, discounts=0.5):
    """Add a step whose observation and reward equal `step`."""
    timestep = AgentTimeStep.allocate(SPEC)
    timestep.observations[:] = step
    timestep.rewards[:] = step
    timestep.due[:] = due
    timestep.discounts[:] = discounts
    buffer.add(timestep, ActionSamples(np.zeros((*SPEC.shape, 2)), np.zeros(SPEC.shape)))


def list_transitions(rollout, env_index):
    observations = rollout.observations[0, 0, :, env_index, 0].tolist()
    starts = np.flatnonzero(~rollout.is_last[0, 0, :, env_index])
    return [(observations[index], observations[index + 1]) for index in starts]


def test_no_transition_spans_dropped_steps_or_unfilled_rows():
    buffer = RolloutBuffer(SPEC, length=2, nominal_discount=0.5)
    for step in range(5):
        add_step(buffer, step, due=[True, step in (0, 3)])
    first = buffer.take_rollout()
    assert list_transitions(first, 0) == [(0, 1), (1, 2)]
    assert list_transitions(first, 1) == [(0, 3)]
    for step in (5, 6):
        add_step(buffer, step, due=True)
    second = buffer.take_rollout()
    assert list_transitions(second, 0) == [(5, 6)]
    assert list_transitions(second, 1) == [(3, 5), (5, 6)]


def test_advantages_use_each_transitions_discount():
    buffer = RolloutBuffer(SPEC, length=2, nominal_discount=0.5)
    for step in range(3):
        add_step(buffer, step, due=True, discounts=[0.5, 0.25])
    values = np.full((1, 1, 3, 2), 8, np.float32)
    advantages = compute_advantages(buffer.take_rollout(), values, 0.5)
    # The TD errors are (-3, -2) with the discount 0.5, and (-5, -4) with 0.25.
    assert advantages[0, 0].T.tolist() == [[-3.5, -2, 0], [-5.5, -4, 0]]
