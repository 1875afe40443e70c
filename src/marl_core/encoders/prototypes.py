"""Create prototypes in the space of input coordinates, and search for the nearest ones."""

import math
from itertools import product

import numpy as np

from marl_core.utils.jit import Array, no_alloc_kernel

# With more cells than this for each prototype, independent samples rarely coincide.
MAX_ENUMERATED_CELLS_PER_PROTOTYPE = 16
PROTOTYPE_SEED = 0


def fit_codebook(samples: Array, max_size: int, generator: np.random.Generator) -> Array:
    """Fit a codebook with the generalised Lloyd algorithm, starting from distinct samples.

    Args:
        samples: The coordinates [samples, inputs].
        max_size: The maximum number of prototypes.
        generator: Selects the initial prototypes.

    Returns:
        The prototypes [at most max_size, inputs].
    """
    from scipy.cluster.vq import kmeans  # only vector quantization needs SciPy

    initial_prototypes = generator.permutation(np.unique(samples, axis=0))[:max_size]
    if initial_prototypes.size <= 1:  # kmeans would take a single number for a cluster count
        return initial_prototypes
    prototypes, _distortion = kmeans(samples, initial_prototypes)
    return np.asarray(prototypes)


def sample_cell_centres(bin_counts: Array, count: int) -> Array:
    """Return the centres [count, inputs] of random cells of a grid with `bin_counts` [inputs].

    The seed is fixed, so that all robots have the same prototypes and can exchange policies.
    """
    generator = np.random.default_rng(PROTOTYPE_SEED)
    cell_count = math.prod(bin_counts.tolist())
    if cell_count > MAX_ENUMERATED_CELLS_PER_PROTOTYPE * count:
        return generator.integers(bin_counts, size=(count, len(bin_counts))) + 0.5
    cells = np.array(list(product(*map(range, bin_counts)))).reshape(cell_count, len(bin_counts))
    return np.asarray(cells[np.sort(generator.permutation(cell_count)[:count])] + 0.5)


@no_alloc_kernel
def compute_squared_distance(first: Array, second: Array) -> float:
    """Return the squared distance between two vectors. `second` may be longer than `first`."""
    total = 0.0
    for axis in range(len(first)):
        total += (first[axis] - second[axis]) ** 2
    return total


@no_alloc_kernel
def insert_if_nearer(indices: Array, distances: Array, index: int, distance: float) -> None:
    """Insert a candidate into the k nearest so far, which are sorted by distance.

    Args:
        indices: The indices [k] of the nearest candidates.
        distances: Their distances [k]. Fill it with infinity before the first candidate.
        index: The new candidate's index.
        distance: The new candidate's distance.
    """
    rank = len(distances) - 1
    if distance < distances[rank]:
        while rank > 0 and distances[rank - 1] > distance:
            indices[rank] = indices[rank - 1]
            distances[rank] = distances[rank - 1]
            rank -= 1
        indices[rank] = index
        distances[rank] = distance
