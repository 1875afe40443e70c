"""The charts of a report: learning curves, each robot's return, and total against entropy.

The entropy is that of the robots' shares of the team's reward, and is highest for equal shares. A
run group is the runs that differ only in their seed.
"""

from itertools import cycle

from marl.report.chart_spec import (
    RUN_COLOURS,
    STEPS_AXIS,
    TEXT_COLOUR,
    ChartSpec,
    DataRows,
    build_chart,
    encode_category,
    encode_colour,
    encode_number,
)
from marl.report.learning_curves import TEAM_TOTAL
from marl.report.run_groups import RunGroup
from marl_core.metrics.summary import compute_share_entropy

REWARD_TITLE = "Reward per episode"
MAX_VISIBLE_POINTS = 25  # of a curve. With more, the points only carry tooltips.
MAX_EPISODE_POINTS = 100  # of a run group, in the scatter plot
MAX_GROUPS_WITH_EPISODES = 3  # with more, the scatter plot omits single episodes
MAX_WIDE_BARS = 8  # with more robots, the bars are narrow
WIDE_BAR_HEIGHT_PX = 34
NARROW_BAR_HEIGHT_PX = 18
BAR_LABEL_MARGIN_FRACTION = 0.4  # of the range of the returns, added to the axis for the labels
# The axes of the scatter plot extend beyond its points.
ENTROPY_LEFT_MARGIN_BITS = 0.1
ENTROPY_RIGHT_MARGIN_BITS = 0.05
TOTAL_AXIS_MIN_FACTOR = 0.85  # times the lowest total
TOTAL_AXIS_MAX_FACTOR = 1.1  # times the highest total


def assign_group_colours(groups: list[RunGroup]) -> dict[str, str]:
    """Return a CSS colour for each group's name."""
    return dict(zip((group.name for group in groups), cycle(RUN_COLOURS)))


def build_learning_chart(group: RunGroup, curve_rows: DataRows, max_reward: float) -> ChartSpec:
    """Plot one curve for each robot, and one for the team.

    Args:
        group: The runs that the curves describe.
        curve_rows: The result of `compute_learning_curves`.
        max_reward: The top of the y axis, which adjacent charts share.
    """
    # Only competing teams have win counts. Their rewards cancel, so the total is omitted.
    if group.first_run.scores["wins"]:
        robot_rows = [row for row in curve_rows if row["robot"] != TEAM_TOTAL]
        return _build_line_chart(robot_rows, "robot", group.robot_colours)
    colours = group.robot_colours | {TEAM_TOTAL: TEXT_COLOUR}
    return _build_line_chart(curve_rows, "robot", colours, max_reward)


def build_team_total_chart(curve_rows: DataRows, group_colours: dict[str, str]) -> ChartSpec:
    """Plot the team's curve of each run group in `curve_rows`."""
    team_rows = [row for row in curve_rows if row["robot"] == TEAM_TOTAL]
    colours = {row["run"]: group_colours[row["run"]] for row in team_rows}
    return _build_line_chart(team_rows, "run", colours)


def _build_line_chart(
    rows: DataRows, series_field: str, colours: dict[str, str], max_reward: float = 0.0
) -> ChartSpec:
    """Plot `mean` against `steps`, with a band from `low` to `high` where those are known."""
    scale = {"domainMax": max_reward, "nice": True} if max_reward > 0 else {}
    mean_encoding = {"y": encode_number("mean", REWARD_TITLE, scale=scale)}
    tooltip = [{"field": series_field}, encode_number("steps", "steps", format=",")]
    for field in ("mean", "low", "high"):
        if rows[0][field] is not None:
            tooltip.append(encode_number(field, field, format=".2f"))
    if len(rows) <= MAX_VISIBLE_POINTS * len(colours):
        point_mark = {"type": "circle", "size": 22, "opacity": 1}
    else:
        point_mark = {"type": "circle", "size": 80, "opacity": 0}

    layers: list[ChartSpec] = []
    if any(row["low"] is not None for row in rows):
        band_encoding = {"y": encode_number("low", REWARD_TITLE), "y2": {"field": "high"}}
        layers.append({"mark": {"type": "area", "opacity": 0.18}, "encoding": band_encoding})
    layers.append({"mark": {"type": "line", "strokeWidth": 2}, "encoding": mean_encoding})
    layers.append({"mark": point_mark, "encoding": {**mean_encoding, "tooltip": tooltip}})
    return build_chart(rows, layers, x=STEPS_AXIS, color=encode_colour(series_field, colours))


def build_share_chart(group: RunGroup, min_return: float, max_return: float) -> ChartSpec:
    """Plot each robot's return as a bar, on an axis that includes the two given values."""
    returns = group.scores["returns"]
    has_shares = compute_share_entropy(returns.values()) is not None
    rows = []
    for robot_name, robot_return in returns.items():
        label = f"{robot_return:.2f}"
        if has_shares:
            label += f"  ({robot_return / sum(returns.values()):.0%})"
        label_x = max(robot_return, 0)
        rows.append({"robot": robot_name, "reward": robot_return, "x": label_x, "label": label})

    low, high = min(min_return, 0), max(max_return, 0)
    label_margin = BAR_LABEL_MARGIN_FRACTION * (high - low or 1)
    scale = {"domain": [low, high + label_margin], "nice": False}
    bar_layer = {
        "mark": {"type": "bar", "cornerRadius": 2, "height": {"band": 0.7}},
        "encoding": {
            "x": encode_number("reward", REWARD_TITLE, scale=scale),
            "color": encode_colour("robot", group.robot_colours, legend=None),
        },
    }
    label_layer = {
        "mark": {"type": "text", "align": "left", "dx": 6, "fontSize": 12, "color": TEXT_COLOUR},
        "encoding": {"x": encode_number("x", REWARD_TITLE), "text": {"field": "label"}},
    }
    bar_height = WIDE_BAR_HEIGHT_PX if len(rows) <= MAX_WIDE_BARS else NARROW_BAR_HEIGHT_PX
    layers: list[ChartSpec] = [bar_layer, label_layer]
    return build_chart(rows, layers, len(rows) * bar_height, y=encode_category("robot"))


def build_trade_off_chart(groups: list[RunGroup]) -> ChartSpec | None:
    """Plot the team's reward against the entropy of its shares. None if no run has an entropy."""
    rows = [row for row in _list_trade_off_points(groups) if row["entropy"] is not None]
    if not any(row["is_run"] for row in rows):
        return None

    layers: list[ChartSpec] = []
    if not all(row["is_run"] for row in rows):
        episode_mark = {"type": "circle", "opacity": 0.25}
        layers.append({"transform": [{"filter": "!datum.is_run"}], "mark": episode_mark})
    tooltip = [{"field": "run"}, {"field": "seed"}]
    tooltip += [encode_number(field, field, format=".3f") for field in ("total", "entropy")]
    outline = {"stroke": "white", "strokeWidth": 1.5}
    layers.append(
        {
            "transform": [{"filter": "datum.is_run"}],
            "mark": {"type": "circle", "size": 190, "opacity": 0.95, **outline},
            "encoding": {"tooltip": tooltip},
        }
    )

    entropies = [row["entropy"] for row in rows]
    totals = [row["total"] for row in rows]
    x_domain = [
        max(min(entropies) - ENTROPY_LEFT_MARGIN_BITS, 0),
        max(entropies) + ENTROPY_RIGHT_MARGIN_BITS,
    ]
    y_domain = [TOTAL_AXIS_MIN_FACTOR * min(totals), TOTAL_AXIS_MAX_FACTOR * max(totals)]
    return build_chart(
        rows,
        layers,
        height=300,
        x=encode_number("entropy", "Entropy of the shares (bits)", scale={"domain": x_domain}),
        y=encode_number("total", "Team's reward per episode", scale={"domain": y_domain}),
        color=encode_colour("run", assign_group_colours(groups)),
    )


def _list_trade_off_points(groups: list[RunGroup]) -> DataRows:
    """Return a point for each run, and for the last episodes of runs that are not trainings.

    `is_run` is True for a whole run's point, and False for a single episode's.
    """
    points: DataRows = []
    for group in groups:
        episode_count = max(MAX_EPISODE_POINTS // len(group.runs), 1)
        for run in group.runs:
            scores = {"total": run.scores["total"], "entropy": run.scores["entropy"]}
            points.append({"run": group.name, "seed": run.experiment.seed, "is_run": True} | scores)
            if run.command == "train" or len(groups) > MAX_GROUPS_WITH_EPISODES:
                continue
            for episode in run.episodes[-episode_count:]:
                entropy = compute_share_entropy(episode.returns)
                scores = {"total": sum(episode.returns), "entropy": entropy}
                points.append({"run": group.name, "is_run": False} | scores)
    return points
