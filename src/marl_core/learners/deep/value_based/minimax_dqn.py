"""Minimax-Q and friend-or-foe Q-learning with a network. It observes the other robots' actions.

The network outputs a value for every joint action, and V(s') is the value of that stage game. The
robot and its `friends` act as one coalition, and all others are foes. With no foes it is Friend-Q.

The *stage game* of a state s is the matrix game with the payoffs Q(s, .). A *run* is one seed's
training.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from marl_core.errors import UserError
from marl_core.learners.base import Capabilities, Metrics
from marl_core.learners.deep.base import Networks
from marl_core.learners.deep.schedule import TrainingSchedule
from marl_core.learners.deep.value_based.base import DeepQLearner
from marl_core.learners.deep.value_based.policy import EpsilonGreedyPolicy
from marl_core.learners.deep.value_based.settings import QNetworkSettings
from marl_core.learners.policy import Parameters
from marl_core.learners.spec import IncompatibleLearnerError, LearnerSpec, PolicySpec
from marl_core.learners.tabular.compatibility import (
    check_joint_action_count,
    check_simultaneous_moves,
)
from marl_core.learners.tabular.exploration import sample_from_weights
from marl_core.learners.tabular.joint_action.coalitions import (
    build_side_indices,
    check_friend_names,
    get_coalition_mask,
)
from marl_core.learners.timestep import AgentTimeStep
from marl_core.settings.base import Count
from marl_core.settings.learner import JOINT_ACTIONS
from marl_core.utils import rng
from marl_core.utils.dependencies import SOLVERS
from marl_core.utils.jit import Array, no_alloc_kernel

if TYPE_CHECKING:
    from torch import Tensor

MAX_JOINT_ACTIONS = 100
LAYOUT_KEY = "place"  # in a checkpoint: the robot's index, then every robot's number of actions


class MinimaxDqnSettings(QNetworkSettings):
    """The settings of `minimax_dqn`."""

    # What it must observe of the other robots.
    required_joint_fields: ClassVar[tuple[str, ...]] = JOINT_ACTIONS
    # These replace the fields' defaults in a task with physics (not a matrix or grid game). A
    # behaviour is a controller that the task provides, and `action_repeat` is the number of steps
    # for which an action is held.
    robot_task_defaults: ClassVar = {"actions": "behaviours", "action_repeat": 10}

    friends: list[str] = Field([], max_length=32)
    """The names of the robots in this robot's coalition. All others are foes."""
    n_step: Count = Field(1, ge=1, le=100)
    """The number of rewards in each target. More than 1 assumes that the foes' policy is fixed."""
    batch_size: Count = Field(128, ge=1, le=65_536)
    """The number of transitions in each gradient step."""
    target_every: Count = Field(25, ge=1, le=10**9)
    """The number of gradient steps between copies to the target network."""
    epsilon: float = Field(0.2, ge=0, le=1)
    """The final probability of a random action."""


class JointActionLayout(NamedTuple):
    """What a kernel needs to extract each robot's action from the index of a joint action."""

    player_indices: Array  # [robots]: the group's robots, as players of the game
    coalition_mask: int  # one bit for each friend
    strides: Array  # [players + 1]: the number of joint actions, then each player's stride


class MinimaxPolicy(EpsilonGreedyPolicy):
    """Solves the stage game of the network's joint action values, and samples from the solution."""

    def __init__(
        self,
        settings: MinimaxDqnSettings,
        spec: PolicySpec,
        schedule: TrainingSchedule | None = None,
    ) -> None:
        task_spec = spec.get_task_spec()
        strides = task_spec.legal_actions.strides[0]  # of state 0; all states have the same
        joint_action_count = strides.item(0)
        super().__init__(settings, replace(spec, action_count=joint_action_count), schedule)
        coalition_mask = get_coalition_mask(settings.friends, _get_robot_names(spec))
        self.layout = JointActionLayout(np.array(spec.robot_indices), coalition_mask, strides)
        # Each joint action's row (the coalition's part) and column (the foes') in the stage game.
        self._side_indices = build_side_indices(
            task_spec.legal_actions, joint_action_count, coalition_mask
        )
        # Load the solver now, before any step has a deadline.
        self.solve_games(np.zeros((spec.run_count, spec.robot_count, 0, joint_action_count)))

    def solve_games(self, q_values: Array) -> tuple[Array, Array]:
        """Return the values and joint policies of games [runs, robots, games, joint actions]."""
        # The import loads the solvers, which reading the settings must not require.
        from marl_core.learners.tabular.joint_action.stage_games import solve_minimax_games

        run_count, robot_count, game_count, joint_action_count = q_values.shape
        games = q_values.reshape(run_count * robot_count, game_count, joint_action_count)
        player_indices = np.tile(self.layout.player_indices, run_count)
        values, policies = solve_minimax_games(
            games.astype(float), player_indices, self._side_indices
        )
        return values.reshape(q_values.shape[:3]), policies.reshape(q_values.shape)

    def act(self, timestep: AgentTimeStep) -> Array:
        _, joint_policies = self.solve_games(self.compute_q_values(timestep))
        actions = np.zeros(joint_policies.shape[:3], np.int64)
        _sample_actions(joint_policies, self.epsilon, timestep, self.layout, actions)
        return actions

    def _serialize_layout(self, robot_index: int) -> Array:
        """Return the array for `LAYOUT_KEY`. `move_names` has each robot's action names."""
        action_counts = [len(names) for names in self.spec.get_task_spec().move_names]
        return np.array([self.spec.robot_indices[robot_index], *action_counts])

    def get_parameters(self, run_index: int, robot_index: int) -> Parameters:
        parameters = super().get_parameters(run_index, robot_index)
        return parameters | {LAYOUT_KEY: self._serialize_layout(robot_index)}

    def set_parameters(self, run_index: int, robot_index: int, parameters: Parameters) -> None:
        if not np.array_equal(parameters.get(LAYOUT_KEY, ()), self._serialize_layout(robot_index)):
            raise UserError(
                "it was trained at another index in `robots`, or the robots had other actions"
            )
        super().set_parameters(run_index, robot_index, parameters)


class MinimaxDqn(DeepQLearner):
    """Learns joint action values, and bootstraps from the minimax value of the next stage game."""

    Settings = MinimaxDqnSettings
    # It cannot learn from a ROS bag, which would have to hold every robot's actions.
    capabilities: ClassVar[Capabilities] = replace(DeepQLearner.capabilities, is_off_policy=False)
    policy_class = MinimaxPolicy
    policy: MinimaxPolicy

    def __init__(self, settings: MinimaxDqnSettings, spec: LearnerSpec) -> None:
        super().__init__(settings, spec)
        action_counts = spec.get_task_spec().legal_actions.counts[0]  # [players]
        self._max_action_indices = action_counts - 1

    @classmethod
    def get_required_libraries(cls, settings: Any, is_learning: bool) -> tuple[str, ...]:
        return (*super().get_required_libraries(settings, is_learning), *SOLVERS)

    @classmethod
    def check_compatibility(cls, settings: MinimaxDqnSettings, spec: PolicySpec) -> None:
        actions_differ_by_state = np.ptp(spec.get_task_spec().legal_actions.actions, axis=0).any()
        if actions_differ_by_state:
            raise IncompatibleLearnerError(
                "it needs the same legal actions in every state; use minimax_q"
            )
        check_simultaneous_moves(spec)
        if spec.is_training:
            check_friend_names(settings.friends, _get_robot_names(spec))
        check_joint_action_count(spec, MAX_JOINT_ACTIONS)

    def compute_next_values(
        self, target_networks: Networks, next_observations: "Tensor", is_target_current: bool
    ) -> "Tensor":
        """Return the minimax values to bootstrap from, which need only the target network."""
        q_values = self.compute_q_values(target_networks, next_observations).cpu().numpy()
        game_values, _ = self.policy.solve_games(q_values)
        return self.to_tensor(game_values.astype(np.float32))

    def learn(self, timestep: AgentTimeStep) -> Metrics:
        """Learn as DQN does, with the index of the joint action as each robot's action."""
        player_strides = self.policy.layout.strides[1:]
        joint_indices = timestep.joint_actions.clip(0, self._max_action_indices) @ player_strides
        executed_actions = np.repeat(joint_indices[:, None], self.spec.robot_count, axis=1)
        return super().learn(timestep._replace(executed_actions=executed_actions))


def _get_robot_names(spec: PolicySpec) -> list[str]:
    return [robot.name for robot in spec.get_task_spec().arena.robots]


@no_alloc_kernel
def _sample_actions(
    joint_policies: Array,
    epsilon: float,
    timestep: AgentTimeStep,
    layout: JointActionLayout,
    actions: Array,
) -> None:
    """Sample a joint action for each robot, and keep that robot's component of it."""
    joint_action_count = layout.strides[0]
    for run_index, robot_index, env_index in np.ndindex(actions.shape):
        index = (run_index, robot_index, env_index)
        player_index = int(layout.player_indices[robot_index])
        exploration_sample = timestep.uniform_samples[index][0]
        action_sample = timestep.uniform_samples[index][1]
        if exploration_sample < epsilon:
            joint_action = int(action_sample * joint_action_count)
        else:
            # The members of a coalition derive the same sample, and so the same joint action.
            member_mask = layout.coalition_mask | (1 << player_index)
            shared_key = np.uint64(timestep.shared_rng_keys[run_index, env_index])
            sample = rng.key_to_uniform(rng.fold_in(shared_key, member_mask))
            joint_action = sample_from_weights(joint_policies[index], joint_action_count, sample)
        remainder = joint_action % layout.strides[player_index]
        actions[index] = remainder // layout.strides[player_index + 1]
