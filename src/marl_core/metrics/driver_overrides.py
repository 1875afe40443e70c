"""The result key `override_share`: how often each robot's driver overrode its policy, and why.

The driver is the node that passes a robot's velocity commands through a safety filter.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple


class OverrideShare(NamedTuple):
    """The fractions of one robot's steps in which its driver overrode the policy."""

    total: float
    by_reason: dict[str, float]  # in descending order


def summarize_overrides(results: Sequence[Mapping[str, Any]]) -> dict[str, OverrideShare]:
    """Return each robot's median shares over `results`, which has one summary for each run.

    In lockstep, where the world waits for every action, there is no driver and the result is {}.
    """
    runs_by_robot: dict[str, list[Mapping[str, float]]] = defaultdict(list)
    for result in results:
        for robot_name, shares in (result.get("override_share") or {}).items():
            runs_by_robot[robot_name].append(shares)
    return {robot_name: _compute_median_share(runs) for robot_name, runs in runs_by_robot.items()}


def _compute_median_share(runs: Sequence[Mapping[str, float]]) -> OverrideShare:
    """Return the median over `runs` of the total override share, and of the share of each reason.

    Each of `runs` maps a reason to its share. A reason that a run lacks counts as 0.
    """
    reasons = sorted({reason for shares in runs for reason in shares})
    medians = {reason: median(shares.get(reason, 0.0) for shares in runs) for reason in reasons}
    return OverrideShare(
        total=median(sum(shares.values()) for shares in runs),
        by_reason=dict(sorted(medians.items(), key=lambda item: -item[1])),
    )
