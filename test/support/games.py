"""Access to the tables of the finite games."""

import numpy as np

from marl_core.loading.loader import load_experiment
from marl_core.tasks.registry import get_task_spec


def load_markov_game(name, *overrides):
    return get_task_spec(load_experiment(name, overrides)).markov_game


def build_uniform_policies(game):
    """Return every player's uniformly random policy, [players, states, legal indices]."""
    counts = game.legal_actions.counts.T[..., None]
    return (np.arange(game.legal_actions.actions.shape[-1]) < counts) / counts
