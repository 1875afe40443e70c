"""`marl.train_on`: train marl's deep learners on an external PettingZoo environment."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from marl.adapters.external_env import create_external_env
from marl.adapters.seeding import resolve_seed
from marl.adapters.space_adapter import CONTINUOUS_ACTION_SIZE, SpaceAdapter
from marl.training.runner import Runner
from marl.training.trainer import Trainer
from marl_core.agents.inference_policy import Policy
from marl_core.env.timestep import TeamActions, TimeStep
from marl_core.errors import UserError
from marl_core.learners.deep.settings import DeepSettings
from marl_core.learners.factory import check_learner, create_learner
from marl_core.learners.spec import LearnerSpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.settings.learner import LearnerSettings
from marl_core.settings.shaping import ShapingSettings
from marl_core.storage.checkpoint import PolicyMetadata
from marl_core.utils import rng
from marl_core.utils.jit import Array

# The learner settings that need the rewards, positions or controllers of a marl task.
TASK_ONLY_SETTINGS = ("team_reward", "team_radius", "behaviours", "idle_penalty")
RUN_INDEX = 0  # `train_on` trains one seed, so the run axis of a learner has length 1


def train_external_env(
    make_env: Callable[[], ParallelEnv],
    settings: LearnerSettings,
    *,
    step_count: int,
    env_count: int,
    seed: int | None,
    device: str,
    progress_callback: Callable[[float], object],
) -> dict[Any, Policy]:
    """Train one learner for each team of an external environment.

    Args:
        make_env: Returns a new `ParallelEnv` at each call.
        settings: The learner of every team.
        step_count: The number of steps, summed over the environments.
        env_count: As for `create_external_env`.
        seed: The seed, or None for a random one.
        device: Where gradient steps run: `cpu` or `cuda`.
        progress_callback: Called with the completed fraction.

    Returns:
        The frozen policy of each agent, which takes and returns values of the agent's spaces.
    """
    seed = resolve_seed(seed)
    _validate_learner(settings)
    with closing(create_external_env(make_env, env_count, seed)) as env:
        for adapter in env.adapters:
            _validate_action_kind(adapter, settings)
        iteration_count = math.ceil(step_count / env.envs_per_run)
        teams = []
        for agent_indices in group_external_agents(env.adapters):
            adapters = [env.adapters[index] for index in agent_indices]
            spec = LearnerSpec(
                seeds=(seed,),
                robot_indices=agent_indices,
                env_count=env.envs_per_run,
                observation_size=adapters[0].observation_size,
                action_count=adapters[0].action_count,
                total_steps=iteration_count,
                device=device,
            )
            teams.append(ExternalTeam(adapters, settings, spec))
        Trainer(Runner(env, teams), iteration_count).train_to_completion(progress_callback)
    policies = {}
    for team in teams:
        policies.update(team.export_policies(env.name))
    return policies


def group_external_agents(adapters: Sequence[SpaceAdapter]) -> list[tuple[int, ...]]:
    """Return the agent indices of each team: agents with the same role and the same space sizes."""
    teams = defaultdict(list)
    for index, adapter in enumerate(adapters):
        key = (_get_role(adapter.agent), adapter.observation_size, adapter.action_count)
        teams[key].append(index)
    return [tuple(indices) for indices in teams.values()]


class ExternalTeam:
    """The `BatchAgent` of one team. It passes observations and rewards to its learner unchanged.

    Args:
        adapters: The spaces of each of the team's agents.
        settings: The team's learner.
        spec: The batch shape, with one seed. `spec.robot_indices` are the agents' indices.
    """

    def __init__(
        self, adapters: Sequence[SpaceAdapter], settings: LearnerSettings, spec: LearnerSpec
    ) -> None:
        check_learner(settings, spec, str(adapters[0].agent))
        self.robot_indices = spec.robot_indices
        # `BatchAgent` requires this flag for robots that stay idle. An external agent never sets
        # it.
        self.stalled = np.zeros((1, spec.env_count), bool)
        self._adapters = adapters
        self._settings = settings
        self._learner = create_learner(settings, spec)
        self._is_continuous = adapters[0].is_continuous
        self._observation_size = spec.observation_size
        self._timestep = AgentTimeStep.allocate(
            spec,
            settings.gamma,
            continuous_action_size=CONTINUOUS_ACTION_SIZE if self._is_continuous else 0,
        )
        self._generator = np.random.default_rng([*spec.seeds, rng.ACTION, spec.robot_indices[0]])
        # The latest actions: `choices` if they are discrete, and `commands` if continuous.
        self._actions = TeamActions.allocate(spec.env_count, len(adapters))

    def act(self, timestep: TimeStep, columns: Array) -> tuple[Array, Array]:
        """Return the discrete and the continuous actions of the agents at the indices `columns`."""
        # The learner's arrays are [runs, robots, envs, ...], with one run.
        inputs = self._timestep
        features = timestep.features[:, columns, : self._observation_size]
        inputs.observations[RUN_INDEX] = features.swapaxes(0, 1)
        inputs.rewards[RUN_INDEX] = timestep.reward[:, columns].T
        inputs.step[RUN_INDEX] = timestep.step
        inputs.terminated[RUN_INDEX] = timestep.terminated
        inputs.truncated[RUN_INDEX] = timestep.truncated
        if self._is_continuous:
            inputs.continuous_actions[RUN_INDEX] = self._actions.commands.swapaxes(0, 1)
        else:
            inputs.executed_actions[RUN_INDEX] = self._actions.choices.T
        self._generator.random(out=inputs.uniform_samples)

        actions = self._learner.policy.act(inputs)[RUN_INDEX].swapaxes(0, 1)
        if self._is_continuous:
            self._actions.commands[:] = actions
        else:
            self._actions.choices[:] = actions
        return self._actions

    def learn(self) -> object:
        """Learn from the time step of the latest `act`."""
        return self._learner.learn(self._timestep)

    def export_policies(self, env_name: str) -> dict[Any, Policy]:
        """Return each agent's frozen policy, with the metadata that its checkpoint requires."""
        policies = {}
        for index, adapter in enumerate(self._adapters):
            metadata = PolicyMetadata(
                task=env_name,
                role=_get_role(adapter.agent),
                robot=str(adapter.agent),
                max_speed=0,  # the checkpoint format requires it; an external agent has no wheels
                features=tuple(f"observation{i}" for i in range(adapter.observation_size)),
                actions=tuple(f"action{i}" for i in range(adapter.action_count)),
                learner=self._settings,
                shaping=ShapingSettings.model_validate({}),  # the defaults: no reward shaping
            )
            parameters = self._learner.get_parameters(RUN_INDEX, index)
            policies[adapter.agent] = Policy(metadata, parameters, spaces=adapter)
        return policies


def _get_role(agent: Any) -> str:
    """Return the agent's name without its number: `adversary` for `adversary_0`."""
    return re.sub(r"_?\d+$", "", str(agent))


def _validate_learner(settings: LearnerSettings) -> None:
    # Joint fields are all agents' actions or rewards, which only a marl task provides.
    if not isinstance(settings, DeepSettings) or settings.required_joint_fields:
        raise UserError(
            f"{settings.algorithm} needs a marl task; choose dqn, hysteretic_dqn, vdn, qmix, "
            "ippo or mappo"
        )
    for key in TASK_ONLY_SETTINGS:
        if key in settings.model_fields_set:
            raise UserError(f"learner.{key} needs a marl task; leave it unset")


def _validate_action_kind(adapter: SpaceAdapter, settings: LearnerSettings) -> None:
    if adapter.is_continuous == (settings.actions == "continuous"):
        return
    requirement = "leaving `actions` unset"
    if adapter.is_continuous:
        requirement = "ippo or mappo, and actions='continuous'"
    raise UserError(
        f"{adapter.agent} has the action space {adapter.action_space}, which requires {requirement}"
    )
