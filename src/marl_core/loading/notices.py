"""Notices about valid settings whose effect is easy to misread. A command prints them at start."""

from marl_core.settings.experiment import ExperimentSettings
from marl_core.tasks.registry import get_task_spec
from marl_core.utils.printing import print_once


def warn_about_long_windows(experiment: ExperimentSettings) -> None:
    """Name the robots whose `shaping.window` is longer than an episode.

    A robot's reward is scaled down once its sum over the last `shaping.window` steps reaches
    `shaping.tau`. In a turn-based game, the window counts rounds instead of steps.
    """
    task_spec = get_task_spec(experiment)
    steps_per_round = task_spec.turns[0].period
    episode_length = task_spec.max_episode_steps / steps_per_round
    unit = "steps" if steps_per_round == 1 else "rounds"
    names_by_window: dict[int, list[str]] = {}
    for robot in experiment.robots:
        is_shaped = experiment.has_trainable_policy(robot) and robot.shaping.function != "none"
        if is_shaped and robot.shaping.window > episode_length:
            names_by_window.setdefault(robot.shaping.window, []).append(robot.name)
    for window, names in names_by_window.items():
        print_once(
            f"shaping.window={window} of {', '.join(names)} is longer than an episode "
            f"({episode_length:g} {unit}). No reward leaves the window, so shaping.tau applies to "
            "the episode's total."
        )
