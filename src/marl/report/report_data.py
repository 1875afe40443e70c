"""Everything that a report shows, computed once for both the page and the exported files.

A run group is the runs that differ only in their seed. The entropy is that of the robots' shares of
the team's reward, and is highest for equal shares.
"""

from typing import Any

from marl.report import charts
from marl.report.chart_spec import ChartSpec
from marl.report.heat_maps import draw_heat_maps
from marl.report.learning_curves import compute_learning_curves
from marl.report.policy_charts import build_policy_charts
from marl.report.replay import Replay
from marl.report.run_groups import RunGroup

MAX_REPLAY_VALUES = 1_200_000  # of two bytes each, for all run groups together
COMMAND_LABELS = {"train": "Training", "eval": "Evaluation", "team": "ROS 2 team", "bag": "Bag"}


class ReportData:
    """The charts and tables of a report.

    Dictionaries are keyed by the name of a run group, and omit groups that have nothing to show.

    Attributes:
        group_colours: Each group's CSS colour.
        curves: The points of each group's learning curves.
        learning_charts: Each group's learning curves.
        share_charts: Each group's returns by robot.
        team_total_charts: The teams' curves in one chart, keyed by "Training", or by "Play" for the
            runs of other commands.
        trade_off_chart: Total reward against entropy, if any run has an entropy.
        heat_maps: Each group's SVG images, by robot or team name.
        policy_charts: Each group's charts of a matrix game's policies, by caption.
        replays: One recorded episode of each group's first run.
    """

    def __init__(self, groups: list[RunGroup]) -> None:
        self.groups = groups
        self.group_colours = charts.assign_group_colours(groups)
        self.curves = {group.name: compute_learning_curves(group) for group in groups}
        self.trade_off_chart = charts.build_trade_off_chart(groups)
        self.team_total_charts = self._build_team_total_charts()
        self.learning_charts: dict[str, ChartSpec] = {}
        self.share_charts: dict[str, ChartSpec] = {}
        self.heat_maps: dict[str, dict[str, str]] = {}
        self.policy_charts: dict[str, dict[str, ChartSpec]] = {}
        self.replays: dict[str, Replay] = {}
        for group in groups:
            if self.curves[group.name]:
                self._add_reward_charts(group)
            if heat_maps := draw_heat_maps(group):
                self.heat_maps[group.name] = heat_maps
            if policy_charts := build_policy_charts(group.first_run):
                self.policy_charts[group.name] = policy_charts
            recording = group.first_run.recording
            # The heat map counts the robots' positions. It is empty if there is no arena to draw.
            if len(recording.frames) > 1 and recording.heat_map.size:
                self.replays[group.name] = Replay(recording, MAX_REPLAY_VALUES // len(groups))

    def _add_reward_charts(self, group: RunGroup) -> None:
        """Add the group's charts, on axes that all groups of the same task share."""
        same_task_groups = [other for other in self.groups if other.task_name == group.task_name]
        curve_rows = [row for other in same_task_groups for row in self.curves[other.name]]
        # `high` is the upper end of the confidence interval, or None for a single seed.
        max_reward = max(row["high"] or row["mean"] for row in curve_rows)
        returns = [
            value for other in same_task_groups for value in other.scores["returns"].values()
        ]
        self.learning_charts[group.name] = charts.build_learning_chart(
            group, self.curves[group.name], max_reward
        )
        self.share_charts[group.name] = charts.build_share_chart(group, min(returns), max(returns))

    def _build_team_total_charts(self) -> dict[str, ChartSpec]:
        """Compare trainings with each other, and the other runs with each other."""
        total_charts = {}
        for label, is_training in (("Training", True), ("Play", False)):
            curves = [
                self.curves[group.name]
                for group in self.groups
                if group.is_training == is_training and self.curves[group.name]
            ]
            if len(curves) > 1:
                rows = [row for group_rows in curves for row in group_rows]
                total_charts[label] = charts.build_team_total_chart(rows, self.group_colours)
        return total_charts

    def list_results(self) -> list[dict[str, Any]]:
        """Return one row of scores for each run group."""
        return [
            {
                "run": group.name,
                "kind": COMMAND_LABELS[group.first_run.command],
                "task": group.task_name,
                # Training always uses the twin (the built-in 2D simulator).
                "world": "twin" if group.is_training else group.first_run.experiment.world,
                "seeds": len(group.runs),
                "finished": all(run.is_finished for run in group.runs),
                **group.scores,
                # The fraction of steps in which the safety filter changed each robot's command.
                "overrides": group.driver_overrides,
            }
            for group in self.groups
        ]

    def find_differing_settings(self) -> dict[str, list[str]]:
        """Return each group's value of every setting that is not the same in all groups."""
        settings_by_group = [group.settings for group in self.groups]
        differences = {}
        for key in dict.fromkeys(key for settings in settings_by_group for key in settings):
            values = [settings.get(key, "") for settings in settings_by_group]
            if len(set(values)) > 1:
                differences[key] = values
        return differences
