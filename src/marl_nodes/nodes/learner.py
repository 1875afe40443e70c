"""The `learner` node: one robot's agent.

With diminishing reward, the agent scales its reward down by its sum over the last `shaping.window`
steps, relative to the threshold `shaping.tau`. That reward window never leaves this process.

The world node coordinates the run. In real time it steps by the clock, and in lockstep it waits for
every robot's action. A message's `run` field is the ID of the run, and `status` is this node's
heartbeat message.
"""

import sys
from array import array

from marl_msgs.msg import Action, Checkpoint, Observation, SettingChange, Status
from pydantic import ValidationError
from rcl_interfaces.msg import SetParametersResult
from rclpy.duration import Duration
from rclpy.parameter import Parameter

from marl_core.agents.online_agent import OnlineAgent
from marl_core.agents.policy_resolver import resolve_policy
from marl_core.errors import UserError
from marl_core.settings.base import format_unknown_name
from marl_core.settings.experiment import RobotSettings
from marl_core.settings.shaping import ShapingSettings
from marl_core.storage.checkpoint import get_checkpoint_path
from marl_core.storage.effective_settings import serialize_robot_settings
from marl_core.tasks.registry import get_task_spec
from marl_core.utils.dependencies import require_dependencies
from marl_nodes.nodes.experiment_node import ParticipantNode
from marl_nodes.nodes.teammate_channel import TeammateChannel
from marl_nodes.ros import qos_profiles, topics

CHECKPOINT_SEND_TIMEOUT_S = 5  # for the world node to acknowledge the final checkpoint
TAU_PARAMETER = "shaping.tau"
# In real time, the learning thread holds the GIL for at most this long while an action is due.
THREAD_SWITCH_INTERVAL_S = 2e-4


class LearnerNode(ParticipantNode):
    """Responds to each observation with an action. Its namespace is TEAM_NAMESPACE/ROBOT."""

    def __init__(self) -> None:
        super().__init__("learner")
        experiment = self.experiment
        team_namespace, _, self._robot_name = self.get_namespace().rpartition("/")
        self._check_robot_and_directory()
        self._robot_index = experiment.robot_names.index(self._robot_name)
        self._robot_settings = experiment.robots[self._robot_index]
        self.status.node = f"{self._robot_name}/learner"
        if not experiment.is_real_time:  # in real time, all nodes must have the same settings
            self.status.robot_settings = serialize_robot_settings(experiment, self._robot_name)

        task_spec = get_task_spec(experiment)
        self._policy = resolve_policy(experiment, task_spec, self._robot_index, "team")
        require_dependencies(self._policy.required_libraries)
        self._online_agent = OnlineAgent(experiment, task_spec, self._policy)
        if experiment.is_real_time:
            sys.setswitchinterval(THREAD_SWITCH_INTERVAL_S)
            OnlineAgent(experiment, task_spec, self._policy).warm_up()  # on a disposable agent
        elif self.is_resumed:
            self._online_agent.restore_state(self.run_directory)

        # In real time, the learner first compares its policy with the one that the world expects.
        self._is_admitted = not experiment.is_real_time
        self._latest_step = (-1, -1)  # the episode and step of the latest observation
        self._pending_observation: Observation | None = None  # until the action is published
        self._latest_action: Action | None = None
        self._is_tau_published = False
        self._declare_shaping_parameters()
        self._create_topics(team_namespace)
        self.join_team(team_namespace)
        mode = "learning" if self._policy.is_learning else "frozen"
        self.get_logger().info(f"policy {self._policy.source}, {mode}")

    def _check_robot_and_directory(self) -> None:
        robot_names = self.experiment.robot_names
        if self._robot_name not in robot_names:
            raise UserError(
                f"{format_unknown_name('robot', self._robot_name, robot_names)}. A learner's "
                f"namespace names its robot, as in --ros-args -r __ns:=/{robot_names[0]}"
            )
        may_continue_run = self.experiment.is_real_time or self.is_resumed
        checkpoint_path = get_checkpoint_path(self.run_directory, self._robot_name)
        if not may_continue_run and checkpoint_path.exists():
            raise UserError(f"{self.run_directory} holds an earlier run; choose another `out`")

    def _declare_shaping_parameters(self) -> None:
        shaping = self._robot_settings.shaping
        values = {"function": shaping.function, "window": shaping.window, "tau": shaping.tau}
        for key, value in values.items():
            description = ShapingSettings.model_fields[key].description or ""
            name = f"shaping.{key}"
            self.declare_described_parameter(
                name, value, description, is_writable=name == TAU_PARAMETER
            )
        self.add_on_set_parameters_callback(self._validate_parameters)
        self.add_post_set_parameters_callback(self._apply_parameters)

    def _create_topics(self, team_namespace: str) -> None:
        experiment = self.experiment
        self._action_publisher = self.add_publisher(
            Action, topics.ACTION, qos_profiles.DURABLE_BACKLOG
        )
        observation_qos = qos_profiles.get_step_input_qos(experiment.is_real_time)
        self.add_subscription(
            Observation, topics.OBSERVATION, self._on_observation, observation_qos
        )
        changes_topic = topics.resolve_topic(team_namespace, topics.CHANGES)
        self._change_publisher = self.add_publisher(
            SettingChange, changes_topic, qos_profiles.DURABLE_BACKLOG
        )
        self._checkpoint_publisher = None
        # A learner on the robot's own computer sends its final checkpoint to the world node.
        if experiment.is_onboard and experiment.has_trainable_policy(self._robot_settings):
            self._checkpoint_publisher = self.add_publisher(
                Checkpoint, topics.CHECKPOINT, qos_profiles.RELIABLE
            )
        self._teammate_channel = None
        communicator = self._online_agent.communicator
        if communicator is not None:
            self._teammate_channel = TeammateChannel(
                self, team_namespace, communicator, on_message=self._act_if_ready
            )

    def list_controlled_robots(self) -> list[str]:
        """Return the robots whose policies this node needs: the one that its namespace names."""
        return [self.get_namespace().rpartition("/")[2]]

    def get_settings_key(self, parameter_name: str) -> str:
        """Return the settings key that the ROS parameter `parameter_name` overrides.

        A parameter that is a robot's setting, such as `shaping.tau`, is for this robot only.
        """
        (robot_name,) = self.list_controlled_robots()
        section, _, _ = parameter_name.partition(".")
        if robot_name and section in RobotSettings.model_fields:
            return f"robots.{robot_name}.{parameter_name}"
        return parameter_name

    @property
    def timeout_s(self) -> float:
        """How long to wait for the world. In real time it is long, to outlast a network outage."""
        return self.experiment.start_timeout if self.experiment.is_real_time else super().timeout_s

    def on_world_status(self, world_status: Status) -> None:
        """On the first heartbeat in real time, check the policy, and restore any saved state."""
        if self._is_admitted or self.has_ended:
            return
        expected_digest = world_status.policies[self._robot_index]  # a hash, or the policy's name
        if self._policy.digest != expected_digest:
            raise UserError(
                f"the policy of {self._robot_name} is {self._policy.digest} here and "
                f"{expected_digest} on the world; send it again with `marl send`"
            )
        if self._online_agent.restore_state(self.run_directory):
            self.get_logger().info(f"rejoined the run with the state in {self.run_directory}")
        self._is_admitted = True

    def _validate_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        for parameter in parameters:
            if parameter.name != TAU_PARAMETER:
                continue
            if self._robot_settings.shaping.function == "none":
                return SetParametersResult(reason="shaping.function is none, so tau has no effect")
            try:
                ShapingSettings.model_validate({"tau": parameter.value}, strict=True)
            except ValidationError as error:
                return SetParametersResult(reason=f"{TAU_PARAMETER}: {error.errors()[0]['msg']}")
        return SetParametersResult(successful=True)

    def _apply_parameters(self, parameters: list[Parameter]) -> None:
        for parameter in parameters:
            if parameter.name == TAU_PARAMETER:
                # `tau` is a batch array, which has one element in a node.
                self._online_agent.agent.reward_window.tau[0] = parameter.value
                self._is_tau_published = False
                self.get_logger().info(f"{TAU_PARAMETER} is set to {parameter.value:g}")

    def _publish_tau(self, observation: Observation) -> None:
        """Publish the value of tau that applies from `observation` on."""
        change = SettingChange(
            run=observation.run,
            episode=observation.episode,
            step=observation.step,
            robot=self._robot_name,
            name=TAU_PARAMETER,
            value=float(self._online_agent.agent.reward_window.tau.item()),
        )
        self._change_publisher.publish(change)
        self._is_tau_published = True

    def _on_observation(self, observation: Observation) -> None:
        if observation.run != self.status.run or not self._is_admitted:
            return
        episode_and_step = (observation.episode, observation.step)
        if episode_and_step > self._latest_step:
            self._latest_step = episode_and_step
            self._pending_observation = observation
            if self._teammate_channel is not None:
                message = self._online_agent.create_teammate_message(observation)
                self._teammate_channel.publish_message(observation, message)
            self._act_if_ready()
        elif episode_and_step == self._latest_step:  # a retransmission gets the same response
            if self._teammate_channel is not None:
                self._teammate_channel.republish_message()
            if self._pending_observation is None:
                self._action_publisher.publish(self._latest_action)

    def _act_if_ready(self) -> None:
        """Act on the pending observation and learn, unless teammates' messages are still due."""
        observation = self._pending_observation
        if observation is None:
            return
        teammate_messages = []
        if self._teammate_channel is not None:
            if self._teammate_channel.is_waiting_for_teammates():
                return
            teammate_messages = self._teammate_channel.take_messages()
        if not self._is_tau_published:
            self._publish_tau(observation)
            self.status.robot_settings = ""  # the world has stored them before the first step
        action = self._online_agent.act(observation, teammate_messages)
        self._pending_observation = None
        self._latest_action = Action(
            stamp=observation.stamp,
            run=observation.run,
            episode=observation.episode,
            step=observation.step,
            choice=action.choice,  # the index of the discrete action
            v=action.v,
            w=action.w,
            restart=observation.restart,  # the task moves bodies, so the action is not executed
            last=observation.terminated or observation.truncated,  # the episode's final step
            stalled=action.stalled,  # the robot stood still for too long
        )
        self._action_publisher.publish(self._latest_action)
        is_save_due = self._online_agent.learn()  # in parallel with the world's next step
        if is_save_due:
            self._online_agent.save_periodic_state(self.run_directory)

    def finalize(self) -> None:
        """After the run, save the agent, and send an on-board checkpoint to the world node."""
        if self._latest_action is not None:
            self._online_agent.save(self.run_directory)
        if self._checkpoint_publisher is not None and self._is_admitted:
            path = get_checkpoint_path(self.run_directory, self._robot_name)
            data = array("B", path.read_bytes() if path.exists() else b"")
            self._checkpoint_publisher.publish(Checkpoint(run=self.status.run, data=data))
            timeout = Duration(seconds=CHECKPOINT_SEND_TIMEOUT_S)
            self._checkpoint_publisher.wait_for_all_acked(timeout)
