"""The interface between the world node and the stepper that produces its states.

The world node coordinates a run. The participants are the run's other nodes, such as each robot's
learner, the referee (which applies the task's rules) and the recorder (which writes the bag).
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from marl_msgs.msg import Episode

from marl_core.env.specs import TaskSpec
from marl_core.settings.experiment import ExperimentSettings
from marl_nodes.nodes.world.hardware_interlock import HardwareInterlock
from marl_nodes.nodes.world.membership import Membership
from marl_nodes.nodes.world.step_channel import StepChannel


class RunControl(Protocol):
    """What a stepper may do to the run as a whole."""

    @property
    def has_ended(self) -> bool: ...

    def enter_running_phase(self) -> None:
        """End the start-up phase. The setting `step_timeout` then replaces `start_timeout`."""

    def finish_episode(self, next_episode: Episode) -> None:
        """Log the result that `next_episode` carries. After the last episode, end the run."""

    def publish_heartbeat(self) -> None: ...


@dataclass(frozen=True)
class StepperContext:
    """The parts of the world node that a stepper uses.

    Attributes:
        experiment: The settings.
        task_spec: The task's description.
        run_id: The id in all messages of this run.
        run_directory: Where a stepper may write its own files.
        is_resumed: Whether the run continues an earlier one.
        first_step: The number of steps before that resume.
        channel: Publishes the states, and has the responses to them.
        membership: Has the participants' heartbeats.
        interlock: Detects real hardware during a simulation.
        run_control: Changes the run's phase.
    """

    experiment: ExperimentSettings
    task_spec: TaskSpec
    run_id: str
    run_directory: Path
    is_resumed: bool
    first_step: int
    channel: StepChannel
    membership: Membership
    interlock: HardwareInterlock
    run_control: RunControl


class Stepper(Protocol):
    """Advances a world from one state to the next.

    In lockstep it waits for every robot's action, and in real time it steps by the clock.
    """

    def start_episodes(self, first_episode: Episode) -> None:
        """Called once, when all participants that are needed at the start have joined."""

    def on_response(self) -> None:
        """Called after each `Action`, `Episode` or `Restart` message, and each recorder heartbeat.

        A `Restart` asks for bodies to be moved within an episode, as for a kick-off.
        """

    def on_tick(self) -> None:
        """Called from the world node's periodic timer, after `start_episodes`."""

    def get_health(self) -> tuple[bool, str]:
        """Return whether the world is healthy, and a short message, for /diagnostics."""

    def finalize(self) -> dict[str, Any]:
        """Save the stepper's results, and return the fields that it adds to the run's summary."""

    def close(self) -> None:
        """Shut down any simulator."""
