"""Validate the seeds that callers pass to an environment or to `train_on`."""

import secrets
from typing import Any

import numpy as np

from marl_core.errors import UserError

RANDOM_SEED_BITS = 32
SEED_LIMIT = 2**63  # exclusive


def resolve_seed(seed: Any) -> int:
    """Return `seed` as an integer, or a new random seed if it is None."""
    if seed is None:
        return secrets.randbits(RANDOM_SEED_BITS)
    is_number = isinstance(seed, int | float | np.integer)
    if not (is_number and 0 <= seed < SEED_LIMIT and seed % 1 == 0):
        raise UserError(f"seed must be None or an integer from 0 to 2**63 - 1, not {seed!r}")
    return int(seed)
