"""Convert an episode that a teammate shared into transitions."""

from typing import NamedTuple

from marl_core.learners.tabular.schedules import LearningRateSchedule, compute_learning_rate
from marl_core.utils.jit import Array, no_alloc_kernel


class EncodedEpisode(NamedTuple):
    """Consecutive steps of one robot. Each array is [steps].

    Attributes:
        states: The state at each step.
        executed_actions: The action that led to each step.
        rewards: The reward of that action.
    """

    states: Array
    executed_actions: Array
    rewards: Array


@no_alloc_kernel
def segment_episode(episode: EncodedEpisode, action_repeat: int, gamma: float, out: Array) -> int:
    """Split an episode wherever its action changes or has lasted `action_repeat` steps.

    Writes the states, action, reward and discount of each segment to the transitions `out`, and
    returns the number of segments.
    """
    last_step = len(episode.states) - 1
    count = 0
    first_step = 0
    reward_sum = 0.0
    for step in range(1, last_step + 1):
        duration = step - first_step
        reward_sum += gamma ** (duration - 1) * episode.rewards[step]
        action = episode.executed_actions[step]
        if (
            step == last_step
            or duration == action_repeat
            or episode.executed_actions[step + 1] != action
        ):
            transition = out[count]
            transition.state = episode.states[first_step]
            transition.next_state = episode.states[step]
            transition.action = action
            transition.joint_action = action
            transition.reward = reward_sum
            transition.discount = gamma**duration
            count += 1
            first_step = step
            reward_sum = 0.0
    return count


@no_alloc_kernel
def assign_learning_rates(
    transitions: Array, schedule: LearningRateSchedule, transition_count: float, visits: Array
) -> None:
    """Count each transition in `visits` [models, states, actions], and set its learning rate.

    `visits` is empty if the schedule needs none. Shared transitions do not advance the model's
    `transition_count`. A model is one robot's tables in one run (one seed's training).
    """
    for transition in transitions:
        visit_count = 1.0
        if len(visits):
            visits[transition.model_index, transition.state, transition.action] += 1
            visit_count = visits[transition.model_index, transition.state, transition.action]
        transition.learning_rate = compute_learning_rate(schedule, transition_count, visit_count)
