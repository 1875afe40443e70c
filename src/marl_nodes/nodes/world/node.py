"""The `world` node: publishes the state of the bodies, and starts and ends the run.

A body is a robot or the ball. The referee node applies the task's rules to each state, and each
robot's learner node responds with an action. In lockstep the world waits for all actions, and in
real time it steps by the clock.
"""

import os
import time

from marl_msgs.msg import Episode, Status

from marl_core.agents.policy_resolver import resolve_policies
from marl_core.agents.policy_summary import format_policies
from marl_core.env.episode_result import EpisodeResult
from marl_core.errors import MarlError
from marl_core.loading.notices import warn_about_long_windows
from marl_core.storage.run_directory import make_run_id
from marl_core.tasks.registry import get_task_spec
from marl_core.utils.dependencies import require_dependencies
from marl_nodes import DISCOVERY_DURATION_S, LAUNCHER_PID_VARIABLE
from marl_nodes.nodes.experiment_node import ExperimentNode
from marl_nodes.nodes.world.hardware_interlock import HardwareInterlock
from marl_nodes.nodes.world.membership import RECORDER, REFEREE, Membership
from marl_nodes.nodes.world.run_logger import RunLogger
from marl_nodes.nodes.world.settings_publisher import SettingsPublisher
from marl_nodes.nodes.world.step_channel import StepChannel
from marl_nodes.nodes.world.stepper import Stepper, StepperContext
from marl_nodes.ros import discovery, qos_profiles, topics
from marl_sim.factory import check_world_dependencies


class WorldNode(ExperimentNode):
    """Coordinates a run. It implements `RunControl` for its `Stepper`.

    The run starts when `Membership` is complete and `HardwareInterlock` has found no conflict. The
    stepper then publishes states through `StepChannel`, and `RunLogger` stores the results.
    Timeouts use `tick_time_s`, a clock that counts timer ticks, and so pauses with this process.
    """

    def __init__(self) -> None:
        super().__init__("world")
        experiment = self.experiment
        domain_id = self.context.get_domain_id()
        self._earliest_start_time = time.monotonic() + self._get_discovery_duration_s(domain_id)
        require_dependencies(check_world_dependencies(experiment))
        if LAUNCHER_PID_VARIABLE not in os.environ:  # otherwise the launcher has warned
            # Warn if a robot's reward history, `shaping.window`, is longer than an episode.
            warn_about_long_windows(experiment)
        self.status.run = self.status.run or make_run_id(experiment)
        task_spec = get_task_spec(experiment)
        body_names = task_spec.arena.body_names

        self._run_logger = RunLogger(
            experiment, task_spec, self.run_directory, self.status.run, self.get_namespace()
        )
        self._membership = Membership(experiment)
        self._interlock = HardwareInterlock(self, experiment, body_names, domain_id)
        self._settings_publisher = SettingsPublisher(self)
        self._channel = StepChannel(self, body_names, lambda: self._stepper.on_response())
        self._has_started = False
        self._bag_error: str | None = None
        self._last_responsive_time_s = 0.0  # in real time: when no required node was silent

        self.status.episode = self._run_logger.first_episode
        status_qos = qos_profiles.DURABLE_FAN_IN
        if experiment.is_real_time:
            status_qos = qos_profiles.BEST_EFFORT_FAN_IN
            policies = resolve_policies(experiment, "team")
            # With these digests, a node can check that it starts from the same policies.
            self.status.policies = [policy.digest for policy in policies]
        self.advertise_status(topics.RUN)
        self.add_subscription(Status, topics.STATUS, self._on_participant_status, status_qos)
        self._stepper: Stepper = self._create_stepper(
            StepperContext(
                experiment=experiment,
                task_spec=task_spec,
                run_id=self.status.run,
                run_directory=self.run_directory,
                is_resumed=self.is_resumed,
                first_step=self._run_logger.first_step,
                channel=self._channel,
                membership=self._membership,
                interlock=self._interlock,
                run_control=self,
            )
        )
        self.get_logger().info(
            f"run {self.status.run} on {experiment.world}, in {self.run_directory}"
        )

    def _get_discovery_duration_s(self, domain_id: int) -> float:
        """Return how long to discover other nodes before `HardwareInterlock` can be trusted.

        There is no need on a domain that the launcher has found unused, if the run is in lockstep:
        such a run publishes no `cmd_vel`, so it could not move a robot that was overlooked.
        """
        if discovery.is_domain_reserved(domain_id) and not self.experiment.is_real_time:
            return 0.0
        return DISCOVERY_DURATION_S

    def _create_stepper(self, context: StepperContext) -> Stepper:
        # Each stepper is imported only if it is used, which shortens the start-up.
        if self.experiment.is_real_time:
            from marl_nodes.nodes.world.real_time_stepper import RealTimeStepper

            return RealTimeStepper(self, context)
        from marl_nodes.nodes.world.lockstep_stepper import LockstepStepper

        return LockstepStepper(self, context)

    def _on_participant_status(self, status: Status) -> None:
        if status.run != self.status.run:
            return
        self._settings_publisher.record_status(status)
        # READY and RUNNING are the lowest phases. All higher ones mean that the node has ended.
        if status.phase <= Status.RUNNING:
            self._membership.record_heartbeat(status.node, self.tick_time_s, time.monotonic())
        elif status.node in self._membership.required_names:
            # End the run with that node's phase and reason.
            self.propagate_end(status)
        else:
            self.get_logger().warning(f"{status.node} has left. {status.reason}")
        if status.node in (REFEREE, RECORDER):
            self._membership.record_acknowledgement(status.node, status.episode, status.step)
        if status.node == RECORDER:
            self._bag_error = status.reason or None  # why it stopped recording, if it did
            self._stepper.on_response()

    def on_tick(self) -> None:
        """Check the timeout, and start or advance the run. A periodic timer calls this."""
        state = self._channel.state
        if state is not None:
            self._run_logger.write_progress(state.episode, state.step)
        last_progress_time_s = max(self._channel.publish_time_s, self._last_responsive_time_s)
        if self.tick_time_s - last_progress_time_s > self.timeout_s:
            names = ", ".join(self.resolve_topic_name(name) for name in self._list_overdue_nodes())
            self.end_run(Status.FAILED, MarlError(f"waited {self.timeout_s:g} s for {names}"))
        elif not self._has_started:
            self._start_if_ready()
        else:
            # In real time the states pause for as long as the operator needs, without a timeout.
            if self.experiment.is_real_time and not self._list_silent_nodes():
                self._last_responsive_time_s = self.tick_time_s
            self._stepper.on_tick()

    def _start_if_ready(self) -> None:
        if time.monotonic() < self._earliest_start_time:
            return
        is_domain_clear = self._interlock.check_before_start(self.tick_time_s)
        first_episode = self._channel.announced_episode
        if is_domain_clear and first_episode is not None and self._membership.is_team_complete():
            self.get_logger().info("all nodes have joined")
            self._has_started = True
            self._settings_publisher.publish_settings()
            self._stepper.start_episodes(first_episode)

    def _list_silent_nodes(self) -> list[str]:
        return self._membership.list_unresponsive_names(self.tick_time_s, self._has_started)

    def _list_overdue_nodes(self) -> list[str]:
        """Return the nodes that most likely caused a timeout."""
        silent_names = self._list_silent_nodes()
        if silent_names:
            return silent_names
        late_learners = [
            name
            for robot_index, name in enumerate(self._membership.learner_names)
            if robot_index not in self._channel.actions and name in self._membership.required_names
        ]
        if self._channel.state is not None and late_learners:
            return late_learners
        return [REFEREE]

    def finish_episode(self, next_episode: Episode) -> None:
        """Log the result that `next_episode` carries. After the last episode, end the run."""
        final_state = self._channel.state
        assert final_state is not None
        result = EpisodeResult(
            episode=final_state.episode,
            steps=final_state.step,
            returns=list(next_episode.returns),
            sha256=next_episode.sha256,  # the hash of the episode's states and actions
            winner=next_episode.winner,
            # A robot has stalled if it stood still for long while the task expected motion.
            stalled=any(action.stalled for action in self._channel.actions.values()),
        )
        self._run_logger.add_episode(result)
        returns_text = ", ".join(
            f"{robot_name} {episode_return:g}"
            for robot_name, episode_return in zip(
                self.experiment.robot_names, result.returns, strict=True
            )
        )
        episode_count = self.experiment.episodes
        self.get_logger().info(f"episode {next_episode.episode}/{episode_count}: {returns_text}")
        if next_episode.episode >= episode_count:
            self.end_run(Status.FINISHED)

    def get_health(self) -> tuple[bool, str]:
        """Return whether the world is healthy, and a short message, for /diagnostics."""
        return self._stepper.get_health() if self._has_started else super().get_health()

    def finalize(self) -> None:
        """Write and log the run's summary. Called once, after the run has ended."""
        self._run_logger.close_episode_log()
        is_interrupted = self.status.phase != Status.FINISHED
        extra_fields = {
            **self._stepper.finalize(),
            "changes": self._settings_publisher.change_log.changes,
            "bag_error": self._bag_error,
        }
        summary = self._run_logger.write_summary(
            is_interrupted, self._channel.first_action_time, extra_fields
        )
        # The entropy, in bits, is that of the robots' shares of the total reward.
        self.get_logger().info(
            f"reward per episode {summary['returns']}, total {summary['total']:.2f}, "
            f"entropy {summary['entropy']}"
        )
        for robot_name, source, differences in format_policies(summary):
            message = f"the policy of {robot_name} was {source}"
            if differences:
                message += f"; task settings that differ from its training: {differences}"
            self.get_logger().info(message)

    def close(self) -> None:
        self._stepper.close()
        self._run_logger.remove_progress()
