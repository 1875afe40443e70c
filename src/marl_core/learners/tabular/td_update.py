"""The one-step temporal-difference update of action values, which many algorithms share.

A transition is a record of `TRANSITION_DTYPE`. Its `model_index` selects one robot's table in one
run (one seed's training in a batch).
"""

from typing import Any

from marl_core.learners.tabular.exploration import get_max_value
from marl_core.utils.jit import Array, no_alloc_kernel

# The `negative_error_weight` of plain Q-learning, and of a rule whose values never decrease.
FULL_ERROR_WEIGHT = 1.0
ZERO_ERROR_WEIGHT = 0.0


@no_alloc_kernel
def compute_td_error(transition: Any, q_values: Array, next_value: float) -> float:
    """Return r + discount * `next_value` - Q(s, a), for `q_values` [models, states, actions]."""
    q_value = q_values[transition.model_index, transition.state, transition.action]
    return float(transition.reward + transition.discount * next_value - q_value)


@no_alloc_kernel
def apply_q_update(transition: Any, q_values: Array, negative_error_weight: float) -> float:
    """Apply one Q-learning update, with negative TD errors scaled. Return the TD error."""
    next_q_values = q_values[transition.model_index, transition.next_state]
    # Only the first `next_action_count` entries of the row are legal actions.
    next_value = get_max_value(next_q_values, transition.next_action_count)
    td_error = compute_td_error(transition, q_values, next_value)
    weighted_error = td_error if td_error > 0 else negative_error_weight * td_error
    change = transition.learning_rate * weighted_error
    q_values[transition.model_index, transition.state, transition.action] += change
    return td_error


@no_alloc_kernel
def apply_q_learning(transitions: Array, q_values: Array, negative_error_weight: float) -> float:
    """Call `apply_q_update` for each transition in order. Return the sum of absolute TD errors."""
    error_sum = 0.0
    for transition in transitions:
        error_sum += abs(apply_q_update(transition, q_values, negative_error_weight))
    return error_sum


@no_alloc_kernel
def apply_sarsa(transitions: Array, q_values: Array) -> float:
    """Apply SARSA to each transition in order. Return the sum of absolute TD errors."""
    error_sum = 0.0
    for transition in transitions:
        model_q_values = q_values[transition.model_index]
        next_value = model_q_values[transition.next_state, transition.next_action]
        td_error = compute_td_error(transition, q_values, next_value)
        model_q_values[transition.state, transition.action] += transition.learning_rate * td_error
        error_sum += abs(td_error)
    return error_sum
