"""Steps a simulator after all robots have acted, so that one seed gives one trajectory.

The simulator is Gazebo or the twin (the built-in 2D simulator). The referee node applies the task's
rules, and the recorder node writes the bag.

The *channel* publishes each state, and collects the responses to it. A *tick* is one period of the
world node's timer. A publisher's *backlog* is its transient local history.
"""

from collections import deque
from typing import Any

import numpy as np
from marl_msgs.msg import Action, Body, Episode, Scene, State

from marl_core.metrics.step_counter import STEP_NS
from marl_nodes.nodes.world.membership import RECORDER
from marl_nodes.nodes.world.stepper import StepperContext
from marl_nodes.ros import conversions, qos_profiles, topics
from marl_nodes.ros.base_node import BaseNode
from marl_sim.factory import create_world
from marl_sim.pacing import Pacer

# A safety margin: this many entries of a publisher's backlog stay in reserve at the maximum lag, so
# that the next publication cannot evict the oldest unrecorded message.
BACKLOG_MARGIN_STATES = 2
# The recorder may be this many states behind, and still get them from the publishers' backlogs.
MAX_RECORDER_LAG_STATES = qos_profiles.BACKLOG_DEPTH - BACKLOG_MARGIN_STATES
# A state without a response is retransmitted, since a message that is published before its
# subscriber has been discovered is lost.
RETRANSMIT_AFTER_TICKS = 2
STARTUP_STEP_COUNT = 2  # these may compile kernels, so `start_timeout` applies to them


class LockstepStepper:
    """A `Stepper` that owns a simulated world."""

    def __init__(self, node: BaseNode, context: StepperContext) -> None:
        self._context = context
        self._experiment = context.experiment
        self._channel = context.channel
        self._robot_count = len(context.experiment.robots)
        self._pacer = Pacer(context.experiment)
        self._world = create_world(context.experiment, context.task_spec.arena, env_count=1)
        self._step_count = context.first_step
        self._ticks_since_publish = 0
        # The episode and step of the latest publications, including retransmissions.
        self._published_steps: deque[tuple[int, int]] = deque(maxlen=MAX_RECORDER_LAG_STATES)
        if context.experiment.gui:
            node.add_subscription(Scene, topics.SCENE, self._on_scene, qos_profiles.LATCHED)

    def _on_scene(self, scene: Scene) -> None:
        """Move the GUI's markers to the positions of the task's regions, such as food."""
        if scene.run == self._context.run_id:
            self._world.update_markers(np.column_stack([scene.x, scene.y]))

    def start_episodes(self, first_episode: Episode) -> None:
        self._start_episode(first_episode)

    def on_response(self) -> None:
        """Publish the next state, if all messages that it depends on have arrived."""
        run_control = self._context.run_control
        if len(self._channel.actions) < self._robot_count or run_control.has_ended:
            return
        if self._is_recorder_backlog_full():
            return
        actions = [self._channel.actions[index] for index in range(self._robot_count)]
        if actions[0].last:  # the episode has ended; all actions of a step have the same flags
            self._finish_episode()
        else:
            self._step_world(actions)
        if self._step_count >= self._context.first_step + STARTUP_STEP_COUNT:
            # The setting `step_timeout` now replaces `start_timeout`.
            run_control.enter_running_phase()

    def _step_world(self, actions: list[Action]) -> None:
        commands = np.array([[(action.v, action.w) for action in actions]])
        if actions[0].restart:  # the referee moves bodies within the episode, as for a kick-off
            restart_bodies = self._channel.get_restart_bodies()
            if restart_bodies is None:
                return
            self._set_poses(restart_bodies)
        else:
            self._world.step(commands)
        self._step_count += 1
        self._pacer.wait()
        choices = [action.choice for action in actions]  # the discrete action indices
        self._publish_state(self._channel.build_next_state(choices, commands))

    def _finish_episode(self) -> None:
        next_episode = self._channel.get_next_episode()
        if next_episode is None:
            return
        is_run_complete = next_episode.episode >= self._experiment.episodes
        if is_run_complete and not self._is_recorded(self._published_steps[-1]):
            return
        self._context.run_control.finish_episode(next_episode)
        if not is_run_complete:
            self._start_episode(next_episode)

    def _start_episode(self, episode: Episode) -> None:
        self._set_poses(episode.start)
        self._publish_state(State(episode=episode.episode))

    def _set_poses(self, bodies: list[Body]) -> None:
        poses = conversions.bodies_to_poses(bodies, self._context.task_spec.arena.body_names)
        self._world.set_poses(np.ones(1, bool), poses[np.newaxis])

    def _publish_state(self, state: State) -> None:
        self._published_steps.append((state.episode, state.step))
        self._ticks_since_publish = 0
        stamp = conversions.nanoseconds_to_stamp(self._step_count * STEP_NS)
        self._channel.publish_state(state, stamp, self._world.measured_state[0])

    def _is_recorded(self, episode_and_step: tuple[int, int]) -> bool:
        """Return whether the recorder, if there is one, has all messages of that step."""
        if not self._experiment.record:
            return True
        return self._context.membership.get_acknowledged_step(RECORDER) >= episode_and_step

    def _is_recorder_backlog_full(self) -> bool:
        """Return whether one more state could evict a message that the recorder still lacks."""
        is_full = len(self._published_steps) == MAX_RECORDER_LAG_STATES
        return is_full and not self._is_recorded(self._published_steps[0])

    def on_tick(self) -> None:
        """Retransmit the latest state if a response to it is overdue."""
        self._ticks_since_publish += 1
        is_overdue = self._ticks_since_publish >= RETRANSMIT_AFTER_TICKS
        if is_overdue and not self._is_recorder_backlog_full():
            self._published_steps.append(self._published_steps[-1])
            self._channel.republish_state()

    def get_health(self) -> tuple[bool, str]:
        """Return whether the world is healthy, and a message, for /diagnostics."""
        return True, f"step {self._step_count}"

    def finalize(self) -> dict[str, Any]:
        """Return the fields to add to the run's summary."""
        # The fraction of steps in which a safety filter overrode an action. Lockstep has no filter.
        return {"override_share": None}

    def close(self) -> None:
        self._world.close()
