"""The conditions under which agents run."""

from dataclasses import dataclass

from marl_core.settings.shaping import ShapingSettings


@dataclass(frozen=True)
class RolloutSpec:
    """The batch of runs and environments, and the kind of execution.

    Attributes:
        seeds: The seed of each run. A run is one seed's part of the batch.
        env_count: The number of environments in each run.
        total_steps: The planned number of steps in each environment. Only learners use it.
        is_training: Whether this is `marl train`, and not an evaluation or a run of ROS nodes.
        is_real_time: Whether the world steps by the wall clock, without waiting for the actions.
        is_offline: Whether the steps come from a bag.
        shaping_by_run: If not empty, the settings for each run that replace the robots' `shaping`,
            which reduces a robot's reward once its recent sum reaches a threshold.
    """

    seeds: tuple[int, ...]
    env_count: int
    total_steps: int = 0
    is_training: bool = False
    is_real_time: bool = False
    is_offline: bool = False
    shaping_by_run: tuple[ShapingSettings, ...] = ()
