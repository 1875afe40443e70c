"""Compute the value, regret and exploitability of the policies of a finite game exactly.

A finite game is a Markov game whose transitions and rewards are all known as tables. A run is one
seed's part of the batch. A coalition is a set of players that sample one joint action together.
A legal index is an action's index among the legal actions of a state. `judges` has the exact
solvers.
"""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from marl.training.experiment_runner import ExperimentRunner, create_runner
from marl_core import judges
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.agents.resolved_policy import PolicyKind
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.env.markov_game import MarkovGame
from marl_core.learners.tabular.policy import TablePolicy
from marl_core.learners.tabular.table_spec import POLICY_TABLE
from marl_core.loading.loader import load_experiment
from marl_core.settings.experiment import ExperimentSettings
from marl_core.utils.jit import Array

# A value above this multiple of the largest reward has diverged: gamma is 1, and no game ends.
DIVERGENCE_FACTOR = 1e5
MAX_SOLVABLE_GAMMA = 0.99  # above it, value iteration over several states takes too long

# The first player's minimax values in the initial states, by task settings and gamma.
_minimax_value_cache: dict[tuple[str, float], Array] = {}


def evaluate_run_exactly(run_directory: Path) -> dict[str, Any]:
    """Return the `exact` entry of a summary, for the checkpoints in a run directory."""
    experiment = load_experiment(str(run_directory.absolute()), import_plugins=False)
    runner = create_runner(
        experiment, resolve_policies(experiment, "eval"), RolloutSpec(seeds=(0,), env_count=1)
    )
    return {"exact": compute_exact_scores(experiment, runner)}


def compute_exact_scores(
    experiment: ExperimentSettings, runner: ExperimentRunner
) -> dict[str, dict[str, float | None]] | None:
    """Evaluate the frozen policies of the runner's first run.

    Returns:
        For each robot, with its `learner.gamma`: its `value` and its `regret`, as means over the
        initial states. In a zero-sum game, also its `exploitability` in the worst initial state.
        A figure that diverges is None. The whole result is None if `extract_joint_policy` is.
    """
    game = runner.env.task.markov_game
    joint_policy = extract_joint_policy(runner)
    if game is None or joint_policy is None:
        return None
    max_magnitude = DIVERGENCE_FACTOR * abs(game.rewards).max()
    figures_by_robot = {}
    for player_index, robot in enumerate(experiment.robots):
        figures = _evaluate_player(experiment, game, joint_policy, player_index)
        figures_by_robot[robot.name] = {
            key: figure if abs(figure) <= max_magnitude else None for key, figure in figures.items()
        }
    return figures_by_robot


def extract_joint_policy(runner: ExperimentRunner, run_index: int = 0) -> Array | None:
    """Return what one run's robots play when frozen, as [states, joint actions].

    The result is None if the task is not a finite game, or if a policy is not a function of the
    game's state alone: a network, a table over encoded features, or one that observes its recent
    reward.
    """
    game = runner.env.task.markov_game
    if game is None:
        return None
    legal_counts = game.legal_actions.counts
    legal_indices = np.arange(game.legal_actions.actions.shape[-1])
    # One [states, legal indices] for each player.
    policies = np.zeros((legal_counts.shape[1], len(legal_counts), len(legal_indices)))
    # For each coalition that samples jointly: each member's table [states, joint actions].
    coalitions: dict[int, dict[int, Array]] = defaultdict(dict)
    # An agent controls a group of robots. A model is one robot's tables in one run.
    for player_index, (agent, index_in_group) in runner.agents_by_robot.items():
        policy = agent.policy
        policy_kind = agent.resolved_policies[index_in_group].kind
        model_index = run_index * len(agent.robot_indices) + index_in_group
        if policy_kind is PolicyKind.RANDOM:
            counts = legal_counts[:, player_index, None]
            policies[player_index] = (legal_indices < counts) / counts
        elif policy_kind is PolicyKind.IDLE:
            policies[player_index, :, 0] = 1
        elif not (isinstance(policy, TablePolicy) and policy.is_exact):  # one row for each state
            return None
        elif policy.coalition_mask is None:
            model_slice = slice(model_index, model_index + 1)
            probabilities = policy.get_action_probabilities(model_slice)[0]
            # Another player may have more actions.
            policies[player_index, :, : probabilities.shape[1]] = probabilities
        else:
            coalition_mask = policy.coalition_mask | (1 << player_index)  # one bit for each member
            coalitions[coalition_mask][player_index] = policy.tables[POLICY_TABLE][model_index]
            policies[player_index] = 1  # the coalition's factor is applied below
    joint_policy = judges.build_joint_policy(game, policies)
    for tables in coalitions.values():
        joint_policy *= _compute_coalition_probabilities(game, tables)
    return joint_policy


def _compute_coalition_probabilities(game: MarkovGame, tables: dict[int, Array]) -> Array:
    """Return the probability that a coalition plays its part of each joint action.

    All members share one uniform sample. Each maps it to a joint action through the cumulative
    distribution of its own table, and plays its part of that. The tables may differ.

    Args:
        game: The game.
        tables: For each member's player index, its distribution [states, joint actions].

    Returns:
        [states, joint actions].
    """
    member_actions = game.decode_joint_actions()[..., list(tables)]
    cumulative = np.cumsum(list(tables.values()), axis=2)  # [members, states, joint actions]
    cumulative /= cumulative[..., -1:]
    state_count, joint_action_count = cumulative.shape[1:]

    # Between two consecutive breakpoints, every member samples one fixed joint action.
    breakpoints = np.sort(np.hstack([np.zeros((state_count, 1)), *cumulative]), axis=1)
    interval_starts = breakpoints[:, :-1, None]
    # [members, states, intervals]
    sampled_joint_actions = (cumulative[:, :, None] <= interval_starts).sum(axis=-1)
    sampled_joint_actions = sampled_joint_actions.clip(max=joint_action_count - 1)
    played_actions = np.stack(
        [
            np.take_along_axis(
                member_actions[..., member_index], sampled_joint_actions[member_index], axis=1
            )
            for member_index in range(len(tables))
        ],
        axis=-1,
    )
    # [states, intervals, joint actions]: whether the members play their parts of the joint action.
    is_match = (played_actions[:, :, None] == member_actions[:, None]).all(axis=-1)
    interval_probabilities = np.diff(breakpoints)  # [states, intervals]
    return np.asarray(np.einsum("si,sij->sj", interval_probabilities, is_match))


def _evaluate_player(
    experiment: ExperimentSettings, game: MarkovGame, joint_policy: Array, player_index: int
) -> dict[str, float]:
    gamma = experiment.robots[player_index].learner.gamma
    initial_state_selector = (game.initial_states, player_index)
    value = judges.evaluate_joint_policy(game, gamma, joint_policy)[initial_state_selector].mean()
    response = judges.best_response(game, gamma, joint_policy, player_index)
    regret = response.values[initial_state_selector].mean() - value
    figures = {"value": float(value), "regret": max(0.0, float(regret))}

    if judges.is_zero_sum(game) and (gamma <= MAX_SOLVABLE_GAMMA or len(game.states) == 1):
        cache_key = (experiment.task.model_dump_json(), gamma)
        if cache_key not in _minimax_value_cache:
            state_values, _ = judges.shapley(game, gamma)
            _minimax_value_cache[cache_key] = state_values[game.initial_states]
        minimax_values = _minimax_value_cache[cache_key]
        if player_index == 1:
            minimax_values = -minimax_values
        opponent_index = 1 - player_index
        opponent_response = judges.best_response(game, gamma, joint_policy, opponent_index)
        shortfalls = minimax_values - opponent_response.values[initial_state_selector]
        figures["exploitability"] = max(0.0, float(shortfalls.max()))
    return figures
