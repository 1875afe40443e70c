"""The logic of a learner node, without ROS: act, learn, communicate and save."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from marl_core.agents.action_log import ActionLog, ActionRecord
from marl_core.agents.agent import Agent
from marl_core.agents.message_adapter import MessageAdapter, RobotObservation
from marl_core.agents.resolved_policy import ResolvedPolicy
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.communication.exchange import Communicator, get_teammate_indices
from marl_core.communication.messages import TeammateMessage
from marl_core.env.specs import TaskSpec
from marl_core.env.timestep import TimeStep
from marl_core.settings.experiment import ExperimentSettings
from marl_core.storage import checkpoint, resume_state
from marl_core.utils.files import warn_on_os_error
from marl_core.utils.state import StateDict, Stateful, flatten_state


class OnlineAgent(Stateful):
    """One robot of a `marl team` run, in which each robot has its own ROS node.

    For each observation, call `create_teammate_message` if there is a `communicator`, then `act`,
    and then `learn`.

    Args:
        experiment: The experiment.
        task_spec: Its task.
        resolved_policy: The robot's index and initial policy, and whether it learns.

    Attributes:
        agent: The robot's agent, with one seed and one environment.
        communicator: None unless the robot has teammates to communicate with.
    """

    def __init__(
        self, experiment: ExperimentSettings, task_spec: TaskSpec, resolved_policy: ResolvedPolicy
    ) -> None:
        self._metadata = resolved_policy.metadata
        self._is_learning = resolved_policy.is_learning
        self._is_real_time = experiment.is_real_time
        total_steps = experiment.episodes * (task_spec.max_episode_steps + 1)
        rollout_spec = RolloutSpec(
            seeds=(experiment.seed,),
            env_count=1,
            total_steps=total_steps,
            is_real_time=self._is_real_time,
        )
        self.agent = Agent(experiment, task_spec, [resolved_policy], rollout_spec)
        self._adapter = MessageAdapter(self.agent)

        self.communicator: Communicator | None = None
        robot_index = resolved_policy.robot_index
        if get_teammate_indices(experiment, robot_index):
            learner_and_index = (self.agent.learner, 0) if self.agent.learner else None
            self.communicator = Communicator(
                experiment, task_spec, robot_index, shape=(1, 1), learner=learner_and_index
            )

        # Only the built-in 2D simulator, which is the one batched world, repeats an episode
        # exactly, and only without communication.
        is_repeatable = experiment.world_traits.is_batched and self.communicator is None
        # A resumed world starts at the episode of the earliest save of any robot. This robot then
        # replays its logged actions until the world has reached its own save.
        self._action_log = ActionLog() if is_repeatable and self._is_learning else None
        self._has_new_step = False  # the last action came from the policy, and not from the log
        self._save_timer = resume_state.SaveTimer(experiment.checkpoint_every)
        self._checkpoint_executor = ThreadPoolExecutor(max_workers=1)
        self._pending_write: Future[None] | None = None

    def warm_up(self) -> None:
        """Load the Numba kernels by taking one step. This object must then be discarded."""
        timestep = TimeStep.allocate(1, 1, self.agent.task_spec.observation.size)
        self.agent.act(timestep, columns=np.zeros(1, int))
        self.agent.learn()
        if self.communicator:
            self.communicator.warm_up(self._adapter.timestep)

    def create_teammate_message(self, observation: RobotObservation) -> TeammateMessage:
        """Receive the observation, and return what to send to the teammates."""
        assert self.communicator
        self._adapter.receive_observations([observation])
        return self.communicator.create_message(self._adapter.timestep, column=0)

    def act(
        self,
        observation: RobotObservation,
        teammate_messages: Sequence[tuple[int, TeammateMessage]] = (),
    ) -> ActionRecord:
        """Return the robot's action. Each teammate's message is paired with its robot index."""
        self._has_new_step = False
        if self._action_log and self._action_log.is_replaying:
            logged_action = self._action_log.replay_action(observation)
            if logged_action is not None:
                self._adapter.track_potential([observation])  # of potential-based shaping
                return logged_action
            # The run has diverged from the log, so mark a gap before this observation.
            self._adapter.reset_sequence()

        if self.communicator:
            self.communicator.receive_messages(
                self._adapter.timestep, column=0, messages=teammate_messages
            )
        else:
            self._adapter.receive_observations([observation])
        choices, commands = self._adapter.select_actions()
        is_last_step = observation.terminated or observation.truncated
        action = ActionRecord(
            choice=choices.item(),
            v=commands.item(0),
            w=commands.item(1),
            # Whether the robot stayed idle for too long in this episode.
            stalled=is_last_step and self.agent.stalled.item(),
        )
        self._has_new_step = True
        if self._action_log:
            self._action_log.append(observation, action)
        return action

    def learn(self) -> bool:
        """Learn from the last observation, and return whether to call `save_periodic_state`."""
        if not self._has_new_step:
            return False
        self._adapter.learn()
        if not (self.agent.has_parameters and self._save_timer.is_due()):
            return False
        # Reading the parameters would block while a background update is running.
        is_updating = self.agent.learner is not None and self.agent.learner.is_updating
        is_writing = self._pending_write is not None and not self._pending_write.done()
        return not is_updating and not is_writing

    def restore_state(self, run_directory: Path) -> bool:
        """Load the robot's resume state, and return whether the run has one."""
        path = resume_state.get_state_path(run_directory, self._metadata.robot)
        if not (self._is_learning and path.exists()):
            return False
        resume_state.restore_state(self, path)
        if self._action_log is None:
            self._adapter.reset_sequence()
        return True

    def save_periodic_state(self, run_directory: Path) -> None:
        """Save during the run. In real time a thread writes, so a slow disk delays no action."""
        if self._action_log:
            self._action_log.record_save(self._adapter.episode)
        add_os_error_warning = warn_on_os_error("a checkpoint")  # used as a decorator
        write_files = add_os_error_warning(self._prepare_write(run_directory))
        if self._is_real_time:
            self._wait_for_write()
            self._pending_write = self._checkpoint_executor.submit(write_files)
        else:
            write_files()
        self._save_timer.schedule_next_save()

    def save(self, run_directory: Path) -> None:
        """Write the checkpoint and the resume state, and wait until they are written."""
        self._wait_for_write()
        if self.agent.has_parameters:
            write_files = self._prepare_write(run_directory)
            write_files()

    def _wait_for_write(self) -> None:
        if self._pending_write:
            self._pending_write.result()

    def _prepare_write(self, run_directory: Path) -> Callable[[], None]:
        """Capture the parameters and the state, and return a function that writes them."""
        robot_name = self._metadata.robot
        parameters = self.agent.get_parameters(run_index=0, robot_index=0)
        checkpoint.check_finite(robot_name, parameters)
        state = flatten_state(self) if self._is_learning else {}
        if self._is_real_time:
            state = {key: array.copy() for key, array in state.items()}
        header = {"episode": max(self._adapter.episode, 0)}

        def write_files() -> None:
            try:
                if state:
                    state_path = resume_state.get_state_path(run_directory, robot_name)
                    resume_state.FORMAT.save(state_path, header, state)
            finally:  # The checkpoint is small and matters most, so try it even on a full disk.
                checkpoint_path = checkpoint.get_checkpoint_path(run_directory, robot_name)
                checkpoint.save_checkpoint(checkpoint_path, self._metadata, parameters)

        return write_files

    def state_dict(self) -> StateDict:
        return {
            "adapter": self._adapter,
            "action_log": self._action_log,
            "communicator": self.communicator,
        }
