"""The interface of everything that selects actions.

A *run* is one seed's training or evaluation, and a *group* is the robots that one policy acts for.
An environment is *due* at a step at which it takes a new action, and does not repeat the last one.
"""

from abc import abstractmethod

from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.jit import Array
from marl_core.utils.state import StateDict, Stateful

Parameters = dict[str, Array]
"""One robot's named arrays, as a checkpoint stores them."""


class BatchPolicy(Stateful):
    """Selects the actions of a group of robots, in several runs of several environments.

    A recurrent policy holds its hidden state itself. It resets that state where `timestep.step` is
    0 and in `on_discontinuity`, advances it only where `timestep.due` is true, and includes it in
    `state_dict`.
    """

    @abstractmethod
    def act(self, timestep: AgentTimeStep) -> Array:
        """Select actions. Those of environments that are not `timestep.due` are ignored.

        Random numbers must come from `timestep`, so that one seed gives one trajectory.

        Returns:
            Action indices [runs, robots, envs], or continuous actions
            [runs, robots, envs, action_count] in [-1, 1].
        """

    def on_discontinuity(self) -> None:
        """Mark a gap in the observation stream: the next step does not follow the previous one."""

    def get_parameters(self, run_index: int, robot_index: int) -> Parameters:
        """Return one robot's parameters. `robot_index` counts within the group."""
        return {}

    def set_parameters(self, run_index: int, robot_index: int, parameters: Parameters) -> None:
        """Load one robot's parameters, or raise `UserError` if they do not match the policy."""

    def state_dict(self) -> StateDict:
        return {}
