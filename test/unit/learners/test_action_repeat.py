"""The action-repeat wrapper presents semi-Markov transitions, whatever the batch."""

import numpy as np
import pytest

from marl_core.learners.policy import BatchPolicy
from marl_core.learners.spec import PolicySpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.learners.wrappers.action_repeat import ActionRepeatPolicy
from marl_core.settings.learner import LearnerSettings

ITERATION_COUNT = 10


class ObservationPolicy(BatchPolicy):
    """Selects the action whose index is the observation."""

    def act(self, timestep):
        return timestep.observations[..., 0].astype(np.int64)


def run_wrapper(episode_lengths):
    """Return the first environment's actions and transitions, with a reward of 8 for each step."""
    spec = PolicySpec((0,), (0,), len(episode_lengths), 1, ITERATION_COUNT)
    settings = LearnerSettings(action_repeat=3, gamma=0.5)
    policy = ActionRepeatPolicy(ObservationPolicy(), spec, settings)
    timestep = AgentTimeStep.allocate(spec, settings.gamma)
    actions, transitions = [], []
    for iteration in range(ITERATION_COUNT):
        timestep.observations[:] = iteration
        timestep.step[0] = iteration % (np.array(episode_lengths) + 1)
        timestep.truncated[0] = timestep.step[0] == episode_lengths
        timestep.rewards[0] = np.where(timestep.step > 0, 8, 0)
        actions.append(policy.act(timestep).item(0))
        result = policy.learner_timestep
        if result.due.item(0) and result.step.item(0) > 0:
            fields = (result.observations, result.rewards, result.discounts, result.truncated)
            transitions.append(tuple(field.item(0) for field in fields))
    return actions, transitions


@pytest.mark.parametrize("other_episode_lengths", [[], [5, 5], [1, 4, 99]])
def test_transitions_do_not_depend_on_the_other_environments(other_episode_lengths):
    actions, transitions = run_wrapper([5, *other_episode_lengths])
    assert transitions == [(3, 14, 0.125, False), (5, 12, 0.25, True), (9, 14, 0.125, False)]
    # The second episode starts at iteration 6, with a new action.
    assert actions == [0, 0, 0, 3, 3, 5, 6, 6, 6, 9]
