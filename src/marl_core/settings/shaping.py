"""The settings of diminishing reward, which `marl_core.rewards.diminishing` implements.

A robot's positive reward is scaled by a function of its sum over the last `window` steps. Once that
sum reaches `tau`, the factor is 0 for `step` and -1 for `negative_step`. For `exponential`, it is
always exp(-sum / tau).
"""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from marl_core.settings.base import CaseInsensitive, Count, SettingsSection, make_validation_error

DiminishingFunction = Literal["none", "step", "negative_step", "exponential"]
SHAPING_PARAMETERS = ("window", "tau", "tau_range")
Tau = Annotated[float, Field(gt=0, le=1e9)]


class ShapingSettings(SettingsSection):
    """The section `shaping`."""

    function: Annotated[DiminishingFunction, CaseInsensitive] = "none"
    """How positive reward diminishes. Once its sum over `window` reaches `tau`, `step` multiplies
    it by 0 and `negative_step` by -1. `exponential` always multiplies it by exp(-sum / tau).
    Setting any key below changes the default to `negative_step`."""
    window: Count = Field(200, ge=1, le=100_000)
    """A robot sums its positive reward over this many steps, or rounds in a turn-based game."""
    tau: Tau = 2.0
    """The threshold on the reward in the window, or the scale of the `exponential` function."""
    tau_range: tuple[Tau, Tau] | None = None
    """Training samples `tau` for episodes from this range, so that `tau` can be changed
    afterwards."""

    @model_validator(mode="before")
    @classmethod
    def _select_default_function(cls, data: Any) -> Any:
        if isinstance(data, dict) and any(data.get(key) is not None for key in SHAPING_PARAMETERS):
            return {"function": "negative_step"} | data
        return data

    @field_validator("tau_range")
    @classmethod
    def _check_bound_order(cls, bounds: tuple[float, float] | None) -> tuple[float, float] | None:
        if bounds and bounds[0] > bounds[1]:
            raise make_validation_error("give the lower bound first")
        return bounds
