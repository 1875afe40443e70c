"""The settings of communication between teammates. By default there is none.

A *sighting* is a robot's detection of a target, such as the prey. The *tables* are those of tabular
learners. *Expertness* scores a robot's experience so far, and weights its tables in a mix. A
*frozen* robot acts but does not learn.
"""

from typing import Annotated, Literal

from pydantic import Field

from marl_core.settings.base import CaseInsensitive, Count, SettingsSection, find_inapplicable_keys

Expertness = Literal["normal", "absolute", "positive", "negative", "gradient", "average_move"]
PolicyMixing = Literal["none", "average", "weighted", "experts"]
# For each key, the values of `policies` under which it has an effect.
MIXING_MODES_BY_KEY = {
    "every": ("average", "weighted", "experts"),
    "expertness": ("weighted", "experts"),
    "impressibility": ("experts",),
}


class CommunicationSettings(SettingsSection):
    """The section `communication`."""

    sightings: bool = False
    """A robot that detects no prey observes the prey that a teammate detects."""
    episodes: bool = False
    """A robot also learns from each episode in which a teammate received a reward."""
    policies: Annotated[PolicyMixing, CaseInsensitive] = "none"
    """How teammates mix the tables of their tabular learners: `none`, their `average`, an average
    `weighted` by `expertness`, or only from teammates with higher expertness (`experts`)."""
    every: Count = Field(50, ge=1, le=10**9)
    """The number of steps between two mixes of the tables."""
    expertness: Annotated[Expertness, CaseInsensitive] = "positive"
    """A robot's score in a mix of tables: its sum of rewards (`normal`), of their magnitudes
    (`absolute`), of the `positive` ones or of the magnitudes of the `negative` ones; its sum since
    the last mix (`gradient`); or its episodes per step (`average_move`)."""
    impressibility: float = Field(0.6, ge=0, le=1)
    """With `policies: experts`, the total weight of the experts' tables in a robot's new table."""

    def find_unused_keys(self) -> dict[str, str]:
        """Return the keys that have no effect with this value of `policies`, with the reasons."""
        return find_inapplicable_keys("communication.policies", self.policies, MIXING_MODES_BY_KEY)

    def is_enabled(self, is_learning: bool) -> bool:
        """Return whether robots exchange anything. Frozen robots exchange only sightings."""
        return self.sightings or (is_learning and (self.episodes or self.policies != "none"))
