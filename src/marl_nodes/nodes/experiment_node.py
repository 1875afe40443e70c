"""The base classes of the nodes that load the experiment: settings, heartbeat and shutdown.

A team is the set of ROS nodes of one run. The world node coordinates it, and the referee, the
learners, the recorder and the emulator are its participants. The referee applies the task's rules,
and the emulator simulates the robots' bases and sensors.

A `Status` is a heartbeat. Its `run` is the run's id, and its `settings` is a digest of the
settings. The phases are ordered: READY, RUNNING, and then the final FINISHED, INTERRUPTED, FAILED
and REFUSED (for a user error).
"""

from pathlib import Path

from marl_msgs.msg import Status
from rclpy.duration import Duration

from marl_core.agents.default_policies import load_experiment_for_execution
from marl_core.errors import MarlError, UserError
from marl_core.storage.run_directory import RUNS_DIRECTORY, get_base_run_id
from marl_core.storage.run_metadata import is_valid_run_id
from marl_core.utils.signals import InterruptHandler
from marl_nodes.ros import discovery, qos_profiles, topics
from marl_nodes.ros.base_node import BaseNode, has_launcher_exited

TICK_PERIOD_S = 0.25
TICKS_PER_HEARTBEAT = 2
REAL_TIME_HEARTBEAT_PERIOD_S = 0.1  # of the participants
FINAL_STATUS_TIMEOUT_S = 1  # for the subscribers to acknowledge it

NODE_PARAMETERS = {
    "experiment": "An experiment file, a run directory, or the name of a shipped experiment.",
    "run": "The run's id. If it is unset, the world generates one and the other nodes adopt it.",
    "out": "The run directory. If it is unset, it is named after the run and is in `runs`.",
    "runs": "The directory in which run directories are created. If it is unset, it is ./runs.",
}
_BUILTIN_PARAMETER_PREFIXES = ("use_sim_time", "start_type_description_service", "qos_overrides")
_ERROR_CLASSES_BY_PHASE = {Status.FAILED: MarlError, Status.REFUSED: UserError}


class ExperimentNode(BaseNode):
    """A node of a run. Each parameter that is not in NODE_PARAMETERS overrides that setting.

    A subclass calls `advertise_status` in its constructor, and may override `on_tick` and
    `finalize`.

    Attributes:
        experiment: The settings.
        status: This node's heartbeat message.
        tick_count: The number of calls of `on_tick` so far.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        parameters, overrides = self._read_parameters()
        if not parameters["experiment"]:
            raise UserError(
                "the parameter `experiment` is required, as in --ros-args -p experiment:=foraging"
            )
        if parameters["run"] and not is_valid_run_id(parameters["run"]):
            raise UserError(
                f"run: '{parameters['run']}' may have only letters, digits, hyphens and underscores"
            )
        self.experiment = load_experiment_for_execution(
            parameters["experiment"], overrides, "team", self.list_controlled_robots()
        )
        discovery.check_network_mode(self.experiment.world_traits.is_simulated)
        self._explicit_run_directory = parameters["out"]
        self._runs_directory = Path(parameters["runs"] or RUNS_DIRECTORY)
        self.status = Status(
            run=parameters["run"],
            node=name,
            settings=self.experiment.compute_settings_digest(),
            world=self.experiment.world,
        )
        self.tick_count = 0
        self._error: MarlError | None = None

    def _read_parameters(self) -> tuple[dict[str, str], list[str]]:
        """Return the values of NODE_PARAMETERS, and the other parameters as `key=value`."""
        values = {
            name: parameter.value
            for name, parameter in self.get_parameters_by_prefix("").items()
            if not name.startswith(_BUILTIN_PARAMETER_PREFIXES)
        }
        for name in values:  # they were declared automatically, as writable
            self.undeclare_parameter(name)
        node_parameters = {}
        for name, description in NODE_PARAMETERS.items():
            node_parameters[name] = str(values.pop(name, ""))
            self.declare_described_parameter(name, node_parameters[name], description)
        overrides = [f"{self.get_settings_key(name)}={value}" for name, value in values.items()]
        return node_parameters, overrides

    def get_settings_key(self, parameter_name: str) -> str:
        """Return the key of the setting that a ROS parameter overrides."""
        return parameter_name

    def list_controlled_robots(self) -> list[str]:
        """Return the robots that must have a policy in this node's settings.

        Another robot's learner may get its policy from a parameter that this node does not have.
        """
        return []

    @property
    def run_directory(self) -> Path:
        """The parameter `out` if it is set, or else the directory named after the run."""
        default_directory = self._runs_directory / get_base_run_id(self.status.run)
        return Path(self._explicit_run_directory or default_directory).expanduser().absolute()

    @property
    def is_resumed(self) -> bool:
        """Whether the run id has the suffix of a resume, such as `.2`."""
        return bool(self.status.run != get_base_run_id(self.status.run))

    @property
    def has_ended(self) -> bool:
        """Whether the phase is FINISHED, INTERRUPTED, FAILED or REFUSED."""
        return bool(self.status.phase > Status.RUNNING)

    @property
    def tick_time_s(self) -> float:
        """The clock for timeouts, counted in ticks. It pauses while this process is suspended."""
        return self.tick_count * TICK_PERIOD_S

    @property
    def timeout_s(self) -> float:
        """How long to wait for another node. The first steps may have kernels to compile."""
        if self.status.phase == Status.RUNNING:
            return self.experiment.step_timeout
        return self.experiment.start_timeout

    def advertise_status(self, topic: str) -> None:
        """Create the publisher of this node's heartbeat on `topic`."""
        self._status_publisher = self.add_publisher(Status, topic, qos_profiles.LATCHED)

    def publish_heartbeat(self) -> None:
        self._status_publisher.publish(self.status)

    def enter_running_phase(self) -> None:
        """Change the phase from READY to RUNNING."""
        if not self.has_ended:
            self.status.phase = Status.RUNNING

    def end_run(self, phase: int, error: MarlError | None = None) -> None:
        """Make `serve` return, or raise `error` if one is given.

        After the run has ended, a call has an effect only if it gives the first error.

        Args:
            phase: The final phase, a constant of `Status`.
            error: The reason for FAILED or REFUSED.
        """
        is_first_error = error is not None and self._error is None
        if self.has_ended and not is_first_error:
            return
        self.status.phase = phase
        self._error = error
        if error is not None:
            self.status.reason = str(error)

    def propagate_end(self, other_status: Status) -> None:
        """If another node has ended, end this one with the same phase and reason."""
        if other_status.phase > Status.RUNNING:
            error_class = _ERROR_CLASSES_BY_PHASE.get(other_status.phase)
            error = error_class(other_status.reason) if error_class else None
            self.end_run(other_status.phase, error)

    def serve(self, interrupt: InterruptHandler) -> None:
        """Spin until the run ends or a stop is requested, and then publish the final status.

        Raises:
            MarlError: This node failed, or another node that it depends on.
        """
        self.add_steady_timer(TICK_PERIOD_S, self._run_tick)
        self.publish_heartbeat()
        try:
            self.spin_until(
                lambda: self.has_ended or interrupt.stop_requested,
                prioritize_messages=not self.experiment.is_real_time,
            )
            self.end_run(Status.INTERRUPTED)  # unless it has ended for another reason
            self.finalize()
        except UserError as error:
            self.end_run(Status.REFUSED, error)
        except MarlError as error:
            self.end_run(Status.FAILED, error)
        except OSError as error:
            self.end_run(Status.FAILED, MarlError(error))
        except Exception as error:  # a bug: notify the other nodes, and keep the traceback
            self.end_run(Status.FAILED, MarlError(f"{self.status.node} crashed: {error!r}"))
            raise
        finally:
            self.publish_heartbeat()
            self._status_publisher.wait_for_all_acked(Duration(seconds=FINAL_STATUS_TIMEOUT_S))
            self.close()
        if self._error is not None:
            raise self._error

    def _run_tick(self) -> None:
        self.tick_count += 1
        if has_launcher_exited():
            self.end_run(Status.INTERRUPTED)
        self.on_tick()
        self.publish_diagnostics()
        if self.tick_count % TICKS_PER_HEARTBEAT == 0 and not self.has_ended:
            self.publish_heartbeat()

    def get_health(self) -> tuple[bool, str]:
        """Return whether the node is healthy, and a short message, for /diagnostics."""
        if self.status.phase == Status.RUNNING:
            return True, "running"
        return False, "waiting for the team"

    def on_tick(self) -> None:
        """Check timeouts and retransmit messages. Called every TICK_PERIOD_S."""

    def finalize(self) -> None:
        """Save this node's results. Called once, after the run has ended."""


class ParticipantNode(ExperimentNode):
    """A node that joins the world node's run, and ends when that run ends.

    A subclass calls `join_team` in its constructor, and may override `on_world_status`.
    """

    def join_team(self, team_namespace: str) -> None:
        """Start exchanging heartbeats with the world node in `team_namespace`."""
        self._last_world_status_time_s = 0.0
        self._world_node_name = topics.resolve_topic(team_namespace, "world")
        self.advertise_status(topics.resolve_topic(team_namespace, topics.STATUS))
        run_topic = topics.resolve_topic(team_namespace, topics.RUN)
        self.add_subscription(Status, run_topic, self._receive_world_status, qos_profiles.LATCHED)
        if self.experiment.is_real_time:
            self.add_steady_timer(REAL_TIME_HEARTBEAT_PERIOD_S, self.publish_heartbeat)

    def _receive_world_status(self, world_status: Status) -> None:
        if not self.status.run and self._can_join(world_status):
            self.status.run = world_status.run
        if not self.status.run or world_status.run != self.status.run:
            return
        if world_status.settings != self.status.settings:
            raise UserError(
                f"the experiment's hash is {self.status.settings} on {self.status.node} and "
                f"{world_status.settings} on the world; give every node the same settings, as "
                "`marl send` does"
            )
        self._last_world_status_time_s = self.tick_time_s
        if world_status.phase == Status.RUNNING:
            self.enter_running_phase()
        self.propagate_end(world_status)
        self.on_world_status(world_status)

    def _can_join(self, world_status: Status) -> bool:
        """Return whether this node may join the run that `world_status` announces.

        In real time a robot may join late, but it must not join a simulation by accident.
        """
        if not is_valid_run_id(world_status.run):
            return False
        if self.experiment.is_real_time:
            is_same_world = world_status.world == self.status.world
            return bool(is_same_world and world_status.phase <= Status.RUNNING)
        return bool(world_status.phase == Status.READY)

    def on_world_status(self, world_status: Status) -> None:
        """Called for each heartbeat from the world node of this run."""

    def on_tick(self) -> None:
        if self.tick_time_s - self._last_world_status_time_s > self.timeout_s:
            message = f"no heartbeat from {self._world_node_name} for {self.timeout_s:g} s"
            self.end_run(Status.FAILED, MarlError(message))
