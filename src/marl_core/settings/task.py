"""The base classes of the `task` section."""

from pydantic import Field

from marl_core.settings.base import Count, SettingsSection


class TaskSettings(SettingsSection):
    """The settings that every task has."""

    name: str = "foraging"
    """The name under which the task is registered."""
    episode_steps: Count = Field(1000, ge=1, le=10_000_000)
    """An episode is truncated after this many steps of 0.1 s."""


class ArenaSettings(TaskSettings):
    """The base class of a robot task's settings. It configures the robots' sensors."""

    sight: float = Field(3.0, gt=0, le=100)
    """A robot detects objects up to this distance, in m."""
    sectors: Count = Field(8, ge=0, le=360)
    """The number of angular sectors in which a robot observes the distance to the nearest
    surface."""
