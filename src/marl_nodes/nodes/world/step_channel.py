"""The world's side of the step protocol: it publishes states, and collects the responses.

The referee node applies the task's rules to each `State`, and each robot's learner node then
publishes an `Action`. The referee also publishes an `Episode` message if the state ends its
episode, or a `Restart` message if bodies are to be moved within the episode, as for a kick-off.
A body is a robot or the ball, and its 6 values are its planar pose and velocity.
"""

import time
from array import array
from collections.abc import Callable, Sequence
from functools import partial

from builtin_interfaces.msg import Time
from marl_msgs.msg import Action, Body, Episode, Restart, State
from rosgraph_msgs.msg import Clock

from marl_core.utils.jit import Array
from marl_nodes.nodes.experiment_node import ExperimentNode
from marl_nodes.ros import conversions, qos_profiles, topics


def get_step_key(message: Action | Restart | State) -> tuple[str, int, int]:
    """Return the message's run id, episode and step."""
    return message.run, message.episode, message.step


class StepChannel:
    """The topics of one step. Its users read the attributes, and only it writes them.

    Attributes:
        state: The latest published state, or None before the first.
        actions: The actions that respond to `state`, by robot index.
        announced_episode: The referee's latest `Episode` message, or None before the first.
        publish_time_s: When `state` was published, on the node's timeout clock, which counts timer
            ticks and so pauses while the process is suspended.
        first_action_time: The `time.perf_counter()` of the first action, or None before it.
    """

    def __init__(
        self, node: ExperimentNode, body_names: list[str], on_response: Callable[[], None]
    ) -> None:
        """`on_response` is called after each action, episode or restart message of this run."""
        self._node = node
        self._body_names = body_names
        self._on_response = on_response
        self.state: State | None = None
        self.actions: dict[int, Action] = {}
        self.announced_episode: Episode | None = None
        self.publish_time_s = 0.0
        self.first_action_time: float | None = None
        self._latest_restart = Restart()

        experiment = node.experiment
        self._state_publisher = node.add_publisher(
            State, topics.STATE, qos_profiles.DURABLE_BACKLOG
        )
        self._clock_publisher = None
        if not experiment.world_traits.uses_ros_gz_bridge:  # the bridge publishes Gazebo's clock
            self._clock_publisher = node.add_publisher(Clock, topics.CLOCK, qos_profiles.RELIABLE)
        node.add_subscription(Episode, topics.EPISODE, self._on_episode, qos_profiles.LATCHED)
        node.add_subscription(Restart, topics.RESTART, self._on_restart, qos_profiles.LATCHED)
        action_qos = qos_profiles.get_step_input_qos(experiment.is_real_time)
        for robot_index, robot_name in enumerate(experiment.robot_names):
            callback = partial(self._on_action, robot_index)
            node.add_subscription(Action, f"{robot_name}/{topics.ACTION}", callback, action_qos)

    def build_next_state(self, choices: Sequence[int], commands: Array) -> State:
        """Return the successor of `state`, with the actions that lead to it.

        Args:
            choices: Each robot's discrete action index.
            commands: Each robot's velocities in m/s and rad/s, [robots, 2].
        """
        assert self.state is not None
        return State(
            episode=self.state.episode,
            step=self.state.step + 1,
            choices=choices,
            commands=array("d", commands.tobytes()),
        )

    def publish_state(self, state: State, stamp: Time, bodies: Array) -> None:
        """Complete `state` with the run id, `stamp` and `bodies` [bodies, 6], and publish it."""
        state.stamp = stamp
        state.run = self._node.status.run
        state.bodies = conversions.array_to_bodies(self._body_names, bodies)
        self.state = state
        self.actions = {}
        self.publish_time_s = self._node.tick_time_s
        self._state_publisher.publish(state)
        self.publish_clock(stamp)

    def republish_state(self) -> None:
        """Retransmit `state`. The referee and the learners then repeat their responses."""
        self._state_publisher.publish(self.state)

    def publish_clock(self, stamp: Time) -> None:
        """Publish `stamp` on /clock, unless the ros_gz bridge publishes that topic."""
        if self._clock_publisher is not None:
            self._clock_publisher.publish(Clock(clock=stamp))

    def get_next_episode(self) -> Episode | None:
        """Return the referee's `Episode` message if `state` ends its episode, and else None."""
        if self.state is None or self.announced_episode is None:
            return None
        if self.announced_episode.episode != self.state.episode + 1:
            return None
        return self.announced_episode

    def get_restart_bodies(self) -> list[Body] | None:
        """Return the referee's new poses if it moves the bodies after `state`, and else None."""
        if self.state is None or get_step_key(self._latest_restart) != get_step_key(self.state):
            return None
        return list(self._latest_restart.bodies)

    # `ros2 bag play` of this run's bag would publish old messages, so the callbacks ignore them.

    def _on_episode(self, message: Episode) -> None:
        latest = self.announced_episode
        is_old = latest is not None and message.episode < latest.episode
        if message.run == self._node.status.run and not is_old:
            self.announced_episode = message
            self._on_response()

    def _on_restart(self, message: Restart) -> None:
        is_old = get_step_key(message) < get_step_key(self._latest_restart)
        if message.run == self._node.status.run and not is_old:
            self._latest_restart = message
            self._on_response()

    def _on_action(self, robot_index: int, action: Action) -> None:
        if self.state is not None and get_step_key(action) == get_step_key(self.state):
            self.actions[robot_index] = action
            if self.first_action_time is None:
                self.first_action_time = time.perf_counter()
            self._on_response()
