"""The base class of the learners that keep eligibility traces."""

from marl_core.learners.tabular.base import TabularLearner
from marl_core.learners.tabular.eligibility_traces import EligibilityTraces
from marl_core.utils.state import StateDict


class EligibilityTraceLearner(TabularLearner):
    """Stores the traces for resuming, and clears them at a gap in the observation stream.

    A subclass assigns the result of `allocate_traces` to `_traces` in its constructor.
    """

    _traces: EligibilityTraces

    def on_discontinuity(self) -> None:
        """Clear the traces, because the next step does not follow the previous one."""
        super().on_discontinuity()
        self._traces.eligibilities.fill(0)

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"traces": self._traces}
