"""The `referee` node: computes each robot's observation and raw reward from the world's state.

It applies the task's rules. The raw reward is the task's, before a learner adds any shaping. A body
is a robot or the ball.
"""

from array import array

import numpy as np
from marl_msgs.msg import Episode, Observation, Restart, Scene, State, Status

from marl_core.env.timestep import TimeStep
from marl_core.referee.observation_builder import ObservationBuilder
from marl_core.referee.referee import Referee
from marl_core.referee.trajectory_hash import TrajectoryHasher
from marl_core.sensors.measured_ranges import overwrite_range_features
from marl_core.settings.experiment import ExperimentSettings
from marl_core.storage.resume_state import SaveTimer
from marl_core.storage.trajectory_recording import TrajectoryRecorder
from marl_core.utils.files import warn_on_os_error
from marl_core.utils.jit import Array
from marl_nodes.nodes.experiment_node import ParticipantNode
from marl_nodes.nodes.markers import MarkerPublisher
from marl_nodes.ros import conversions, qos_profiles, topics

# The core's arrays have an axis of environments, and a node has one environment.
ENV_INDEX = 0
ENV_MASK = np.ones(1, bool)
COMMAND_SIZE = 2  # v and w


def _warm_up_kernels(experiment: ExperimentSettings) -> None:
    """Step a disposable referee, so that the first real step does not have to load kernels."""
    referee = Referee(experiment, np.zeros(1, np.int64))
    poses = referee.reset(ENV_MASK, np.zeros(1, np.int64))
    bodies = np.concatenate([poses, np.zeros_like(poses)], axis=-1)  # at rest
    timestep = referee.step(bodies, np.zeros_like(referee.timestep.applied))
    ObservationBuilder(referee.task, experiment.task).build(bodies, timestep.features)
    TrajectoryRecorder(referee, episode_count=1).record_step(bodies)


class RefereeNode(ParticipantNode):
    """Responds to each state with one observation for each robot, and then with one of these:

    - an `Episode`, if the state ends its episode;
    - a `Restart`, if the rules move bodies;
    - otherwise, in real time, a heartbeat that acknowledges the step.
    """

    def __init__(self) -> None:
        super().__init__("referee")
        experiment = self.experiment
        self._referee = Referee(experiment, np.array([experiment.seed]))
        self._observation_builder = ObservationBuilder(self._referee.task, experiment.task)
        self._observation_spec = self._referee.task.spec.observation
        self._hasher = TrajectoryHasher(env_count=1)
        self._body_names = self._referee.task.arena.body_names
        self._joint_fields = [robot.learner.required_joint_fields for robot in experiment.robots]
        if experiment.is_real_time:
            _warm_up_kernels(experiment)
        self._trajectory_recorder = TrajectoryRecorder(self._referee, experiment.episodes)
        self._save_timer = SaveTimer(experiment.checkpoint_every)
        self._expected_step: tuple[int, int] | None = None  # episode and step
        self._latest_observations: list[Observation] = []
        self._published_regions = b""
        # `status` is this node's heartbeat message. It has acknowledged no step yet.
        self.status.episode = -1
        self.status.step = -1

        qos = qos_profiles.DURABLE_BACKLOG
        self._marker_publisher = MarkerPublisher(self, self._referee, experiment.robot_names)
        self._observation_publishers = [
            self.add_publisher(Observation, f"{robot_name}/{topics.OBSERVATION}", qos)
            for robot_name in experiment.robot_names
        ]
        self._episode_publisher = self.add_publisher(Episode, topics.EPISODE, qos)
        self._restart_publisher = self.add_publisher(Restart, topics.RESTART, qos)
        self._scene_publisher = self.add_publisher(Scene, topics.SCENE, qos)
        self.add_subscription(State, topics.STATE, self._on_state, qos_profiles.RELIABLE)
        self.join_team(self.get_namespace())

    def on_world_status(self, world_status: Status) -> None:
        """Announce the first episode, at the world node's first heartbeat."""
        if self._expected_step is not None:
            return
        if self.is_resumed:
            self._trajectory_recorder.load(self.run_directory)
            self._trajectory_recorder.discard_unfinished_episode()
        self._announce_episode(Episode(episode=world_status.episode))

    def _announce_episode(self, message: Episode) -> None:
        """Reset the referee for `message.episode`, and publish it with the start poses."""
        message.run = self.status.run
        if message.episode < self.experiment.episodes:
            poses = self._referee.reset(ENV_MASK, np.array([message.episode]))
            message.start = conversions.array_to_bodies(self._body_names, poses[ENV_INDEX])
        self._expected_step = (message.episode, 0)
        self._episode_publisher.publish(message)

    def _on_state(self, state: State) -> None:
        if state.run != self.status.run:
            return
        episode_and_step = (state.episode, state.step)
        if episode_and_step == self._expected_step:
            self._process_state(state)
        elif self._latest_observations:
            latest = self._latest_observations[0]
            if episode_and_step == (latest.episode, latest.step):  # a retransmission
                for robot_index, observation in enumerate(self._latest_observations):
                    self._observation_publishers[robot_index].publish(observation)

    def _process_state(self, state: State) -> None:
        rows = conversions.bodies_to_rows(state.bodies, self._body_names)
        bodies = np.reshape(rows, (1, -1, conversions.BODY_STATE_SIZE))
        timestep = self._step_referee(state, bodies)
        self._latest_observations = []
        for robot_index, publisher in enumerate(self._observation_publishers):
            observation = self._build_observation(robot_index, state, timestep)
            publisher.publish(observation)
            self._latest_observations.append(observation)
        self._expected_step = (state.episode, state.step + 1)
        self._marker_publisher.publish_markers(bodies[ENV_INDEX])
        self._trajectory_recorder.record_step(bodies)
        self._publish_scene_if_changed()
        if timestep.terminated[ENV_INDEX] or timestep.truncated[ENV_INDEX]:
            self._finish_episode(state.episode)
        elif timestep.restart[ENV_INDEX]:
            poses = conversions.array_to_bodies(self._body_names, self._referee.poses[ENV_INDEX])
            self._restart_publisher.publish(
                Restart(run=state.run, episode=state.episode, step=state.step, bodies=poses)
            )
        elif self.experiment.is_real_time:
            self.status.episode = state.episode
            self.status.step = state.step
            self.publish_heartbeat()

    def _step_referee(self, state: State, bodies: Array) -> TimeStep:
        robot_count = len(self._observation_publishers)
        # The discrete action indices that led to `state`. The message has none at step 0.
        choices = np.array([state.choices or [0] * robot_count], np.int64)
        commands = np.array(state.commands).reshape(1, -1, COMMAND_SIZE)
        timestep = self._referee.step(bodies, choices)
        self._observation_builder.build(bodies, timestep.features)
        self._hasher.update(timestep, bodies, commands)
        # `state.ranges` has the distances that lidars measured, to replace simulated ones.
        overwrite_range_features(timestep.features[ENV_INDEX], self._observation_spec, state.ranges)
        return timestep

    def _build_observation(self, robot_index: int, state: State, timestep: TimeStep) -> Observation:
        observation = Observation(
            stamp=state.stamp,
            run=state.run,
            episode=state.episode,
            step=state.step,
            features=array("f", timestep.features[ENV_INDEX, robot_index].tobytes()),
            reward=timestep.reward.item(ENV_INDEX, robot_index),
            reward_so_far=self._referee.returns.item(ENV_INDEX, robot_index),
            # The sum of the teammates' rewards, or 0 unless `learner.team_reward` is set.
            mates_reward=timestep.mates_reward.item(ENV_INDEX, robot_index),
            # The task's shaping reward.
            guidance=timestep.guidance.item(ENV_INDEX, robot_index),
            # The discrete action that was executed in the previous step.
            applied=timestep.applied.item(ENV_INDEX, robot_index),
            # How long the robot has stood still while the task expected motion.
            idle_steps=timestep.idle_steps.item(ENV_INDEX, robot_index),
            # The robot is inactive. `state.benched` is empty unless the run is in real time.
            benched=bool(state.benched) and state.benched[robot_index],
            restart=timestep.restart.item(ENV_INDEX),
            terminated=timestep.terminated.item(ENV_INDEX),
            truncated=timestep.truncated.item(ENV_INDEX),
            # One game of a match has ended, and the episode continues with the next.
            game_over=timestep.game_over.item(ENV_INDEX),
        )
        # A robot gets the others' actions and rewards only if its algorithm declares the need.
        joint_fields = self._joint_fields[robot_index]
        if "all_applied" in joint_fields:
            observation.all_applied = timestep.all_applied[ENV_INDEX].tolist()
        if "all_rewards" in joint_fields:
            observation.all_rewards = timestep.all_rewards[ENV_INDEX].tolist()
        return observation

    def _publish_scene_if_changed(self) -> None:
        """Publish the positions of the regions: discs without collisions, such as food."""
        regions = self._referee.task.regions[ENV_INDEX]
        if regions.tobytes() != self._published_regions:  # as bytes, since NaN != NaN
            self._published_regions = regions.tobytes()
            x, y = regions.T.tolist()
            self._scene_publisher.publish(Scene(run=self.status.run, x=x, y=y))

    def _finish_episode(self, episode: int) -> None:
        result = self._referee.get_episode_result(ENV_INDEX, self._hasher.get_digest(ENV_INDEX))
        self._announce_episode(
            Episode(
                episode=episode + 1,
                robots=self.experiment.robot_names,
                returns=result.returns,
                winner=result.winner,
                sha256=result.sha256,
            )
        )
        if self._save_timer.is_due():
            self._save_trajectories()
            self._save_timer.schedule_next_save()

    def _save_trajectories(self) -> None:
        with warn_on_os_error("the trajectory recording"):
            self._trajectory_recorder.save(self.run_directory)

    def finalize(self) -> None:
        if self._latest_observations:
            self._save_trajectories()
