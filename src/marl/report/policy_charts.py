"""Charts of how the policies in a matrix game changed during training."""

from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from marl.report.chart_spec import (
    PALETTE_COLOURS,
    RUN_COLOURS,
    STEPS_AXIS,
    TEXT_COLOUR,
    ChartSpec,
    build_chart,
    encode_colour,
    encode_number,
)
from marl.report.run_data import RunData
from marl_core.storage import checkpoint
from marl_core.utils.jit import Array

HISTORY_ARRAY = "trail"  # in a checkpoint: [points, 1 + actions], with the step count first
PROBABILITY_DECIMALS = 4


class PolicyCurve(NamedTuple):
    """One robot's action probabilities over its training."""

    robot_name: str
    action_names: tuple[str, ...]
    steps: Array  # [points]
    probabilities: Array  # [points, actions]

    def get_axis_title(self, action_index: int) -> str:
        """Return the title of an axis that shows the probability of one action."""
        return f"{self.robot_name} plays {self.action_names[action_index]}"


def build_policy_charts(run: RunData) -> dict[str, ChartSpec]:
    """Return charts by caption. There are none unless the run trained in a matrix game."""
    if not run.directory or run.experiment.task.name != "matrix":
        return {}
    curves = _read_policy_curves(run.directory, run.experiment.robot_names)
    charts = {f"{curve.robot_name}'s policy": _build_time_chart(curve) for curve in curves}
    # A phase chart needs two free probabilities: two robots with two actions, or one with three.
    if len(curves) == 2 and all(len(curve.action_names) == 2 for curve in curves):
        first, second = curves
        y_values = np.interp(first.steps, second.steps, second.probabilities[:, 0])
        charts["Both policies"] = _build_phase_chart(first, y_values, second.get_axis_title(0))
    for curve in curves:
        if len(curve.action_names) == 3:
            chart = _build_phase_chart(curve, curve.probabilities[:, 1], curve.get_axis_title(1))
            charts[f"{curve.robot_name}'s path"] = chart
    return charts


def _read_policy_curves(run_directory: Path, robot_names: list[str]) -> list[PolicyCurve]:
    curves = []
    for robot_name in robot_names:
        path = checkpoint.get_checkpoint_path(run_directory, robot_name)
        if not path.exists():
            continue
        # The policy is not run, so an algorithm whose plugin is not imported is accepted.
        metadata, arrays = checkpoint.load_checkpoint(path, require_algorithm=False)
        if len(arrays.get(HISTORY_ARRAY, ())) > 1:
            history = arrays[HISTORY_ARRAY].astype(float)
            curves.append(PolicyCurve(robot_name, metadata.actions, history[:, 0], history[:, 1:]))
    return curves


def _encode_probability(field: str, title: str) -> ChartSpec:
    return encode_number(field, title, scale={"domain": [0, 1]})


def _build_time_chart(curve: PolicyCurve) -> ChartSpec:
    """Plot the probability of each action against the step count."""
    rows = []
    rounded_probabilities = curve.probabilities.round(PROBABILITY_DECIMALS)
    for steps, probabilities in zip(curve.steps, rounded_probabilities, strict=True):
        for action_name, probability in zip(curve.action_names, probabilities, strict=True):
            rows.append({"steps": steps, "action": action_name, "probability": probability})
    colours = dict(zip(curve.action_names, cycle(PALETTE_COLOURS)))
    return build_chart(
        rows,
        [{"mark": "line"}],
        x=STEPS_AXIS,
        y=_encode_probability("probability", "Probability"),
        color=encode_colour("action", colours),
    )


def _build_phase_chart(curve: PolicyCurve, y_values: Array, y_title: str) -> ChartSpec:
    """Plot `y_values` [points] against the probability of the curve's first action."""
    points = np.column_stack([curve.steps, curve.probabilities[:, 0], y_values])
    points = points.round(PROBABILITY_DECIMALS)
    rows = [{"steps": steps, "x": x, "y": y} for steps, x, y in points.tolist()]
    line_mark = {"type": "line", "color": RUN_COLOURS[0], "strokeWidth": 1}
    end_mark = {"type": "circle", "color": TEXT_COLOUR, "size": 70, "opacity": 1}
    layers: list[ChartSpec] = [
        {"mark": line_mark, "encoding": {"order": {"field": "steps"}}},
        {"data": {"values": rows[-1:]}, "mark": end_mark},
    ]
    x_axis = _encode_probability("x", curve.get_axis_title(0))
    return build_chart(rows, layers, height=280, x=x_axis, y=_encode_probability("y", y_title))
