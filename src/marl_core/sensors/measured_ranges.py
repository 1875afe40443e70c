"""Puts the range sectors that real laser scans measured into the robots' observations.

A range sector is the distance in m to the nearest surface within one angular sector around a robot.
"""

from collections.abc import Sequence

import numpy as np

from marl_core.env.specs import RANGES_SLICE, ObservationSpec
from marl_core.utils.jit import Array


def overwrite_range_features(
    features: Array, observation_spec: ObservationSpec, measured_ranges: Sequence[float]
) -> None:
    """Replace the simulated range sectors in `features` with measured ones.

    Args:
        features: The observations [robots, features], which are modified in place.
        observation_spec: The layout of `features`.
        measured_ranges: The field `ranges` of a `marl_msgs/State`: [robots * sectors], or empty.
            A NaN keeps the simulated value.

    Raises:
        ValueError: The size of `measured_ranges` does not match the observations.
    """
    if len(measured_ranges) == 0:
        return
    range_slice = observation_spec.find_slice(RANGES_SLICE)
    if range_slice is None:
        raise ValueError("the state has measured ranges, but the observation has no range sectors")
    range_features = features[:, range_slice.columns]
    ranges = np.reshape(measured_ranges, range_features.shape)
    np.copyto(range_features, ranges, where=~np.isnan(ranges))
