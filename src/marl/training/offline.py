"""`from_bag`: pretrain off-policy learners on a recorded bag.

A bag holds only raw (unshaped) rewards. So a temporary offline agent reads its observations as a
learner node would, and computes the shaped rewards from its own history of rewards. The training's
learner then copies that agent's parameters and replay buffer.
"""

from collections.abc import Sequence
from pathlib import Path

from marl_core.agents.agent import Agent
from marl_core.agents.message_adapter import MessageAdapter
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.agents.resolved_policy import ResolvedPolicy
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.bags.step_reader import MissingManifestError, StepReader
from marl_core.bags.step_sorter import RecordedStep
from marl_core.env.actions import get_action_kind, get_action_spec
from marl_core.errors import UserError
from marl_core.learners.registry import ALGORITHMS
from marl_core.settings.base import format_unknown_name
from marl_core.settings.experiment import FIXED_POLICIES, ExperimentSettings
from marl_core.storage.checkpoint import PolicyMetadata
from marl_core.tasks.registry import get_task_spec
from marl_core.utils.signals import ProgressCallback


def open_training_bag(experiment: ExperimentSettings) -> StepReader:
    """Open `experiment.from_bag`.

    Raises:
        UserError: No robot has an off-policy learner, or the bag does not match one that has.
    """
    policies = list(filter(_is_off_policy_learner, resolve_policies(experiment, "train")))
    if not policies:
        algorithms = [name for name in ALGORITHMS if ALGORITHMS[name].capabilities.is_off_policy]
        raise UserError(
            f"from_bag: only off-policy learners can learn from a bag: {', '.join(algorithms)}"
        )
    try:
        reader = StepReader(Path(str(experiment.from_bag)))
    except MissingManifestError as error:
        raise UserError(f"from_bag: {error}; use a bag that includes it") from error
    features = get_task_spec(experiment).features
    for policy in policies:
        mismatch = _find_mismatch(policy.metadata, features, reader.experiment)
        if mismatch is not None:
            raise UserError(f"from_bag: {reader.bag.path} does not fit: {mismatch}")
    return reader


def pretrain_agents(
    experiment: ExperimentSettings, agents: Sequence[Agent], progress_callback: ProgressCallback
) -> bool:
    """Pretrain those of `agents` that learn off-policy, on `experiment.from_bag`.

    Returns:
        False if `progress_callback` stopped the pretraining. The agents are then unchanged.
    """
    reader = open_training_bag(experiment)
    # A resumed run repeats steps. Those have `replayed_robots`, and are not learned from again.
    step_count = sum(not step.replayed_robots for step in reader.read_steps())
    pretrainers = [
        _AgentPretrainer(experiment, agent, reader, step_count)
        for agent in agents
        if _is_off_policy_learner(agent.resolved_policies[0])
    ]
    for step in reader.read_steps():
        were_observed = [pretrainer.learn_step(step) for pretrainer in pretrainers]
        if not all(were_observed):
            reader.incomplete_count += 1
        if not progress_callback(reader.bag.progress_fraction):
            return False
    for pretrainer in pretrainers:
        pretrainer.copy_to_agent()
    reader.warn_about_omissions()
    return True


class _AgentPretrainer:
    """The offline agents of one training agent: one for each seed, with a single environment."""

    def __init__(
        self, experiment: ExperimentSettings, agent: Agent, reader: StepReader, step_count: int
    ) -> None:
        self._agent = agent
        self._reader = reader
        self._robot_names = [policy.metadata.robot for policy in agent.resolved_policies]
        self._action_count = len(agent.resolved_policies[0].metadata.actions)
        self._adapters = []
        for seed in range(experiment.seed, experiment.seed + experiment.runs):
            spec = RolloutSpec(
                seeds=(seed,),
                env_count=1,
                total_steps=step_count,
                is_training=True,
                is_offline=True,
            )
            offline_agent = Agent(experiment, agent.task_spec, agent.resolved_policies, spec)
            self._adapters.append(MessageAdapter(offline_agent))
        self._run_id = ""
        self._has_observations = False

    def learn_step(self, step: RecordedStep) -> bool:
        """Pass one recorded step to each offline agent.

        Returns:
            False if the step lacks an observation of one of the robots. Nothing is then learned.
        """
        # A new run id means a gap: this step does not follow the previous one.
        if step.run != self._run_id:
            self._run_id = step.run
            for adapter in self._adapters:
                adapter.reset_sequence()
        observations = [self._reader.get_observation(step, name) for name in self._robot_names]
        if not all(observations):
            return False
        for observation in observations:
            # `applied` is the index of the executed action.
            if not 0 <= observation.applied < self._action_count:
                raise UserError(
                    f"{self._reader.bag.path} is damaged: it holds choices that do not exist, "
                    f"such as {observation.applied} of {self._action_count} actions"
                )
        for adapter in self._adapters:
            adapter.act(observations)
            if not step.replayed_robots:
                adapter.learn()
        self._has_observations = True
        return True

    def copy_to_agent(self) -> None:
        """Copy what each offline agent has learned into its seed's run of the training agent."""
        if not self._has_observations:
            names = " and ".join(self._robot_names)
            raise UserError(f"from_bag: {self._reader.bag.path} holds no observations of {names}")
        assert self._agent.learner is not None
        for run_index, adapter in enumerate(self._adapters):
            self._agent.learner.copy_from(run_index, adapter.agent.learner)


def _is_off_policy_learner(policy: ResolvedPolicy) -> bool:
    if not policy.is_learning:
        return False
    return ALGORITHMS[policy.metadata.learner.algorithm].capabilities.is_off_policy


def _find_mismatch(
    expected: PolicyMetadata, expected_features: tuple[str, ...], recorded: ExperimentSettings
) -> str | None:
    """Return why a robot cannot learn from a bag of the experiment `recorded`, or None."""
    if recorded.task.name != expected.task:
        return f"it is of {recorded.task.name}, not of {expected.task}"
    if expected.robot not in recorded.robot_names:
        return format_unknown_name("robot", expected.robot, recorded.robot_names)

    task_spec = get_task_spec(recorded)  # the training has imported any plugin that this needs
    robot_index = recorded.robot_names.index(expected.robot)
    robot = recorded.robots[robot_index]
    policy = recorded.get_policy(robot)
    role = task_spec.get_role(robot_index)
    learner = expected.learner
    if role != expected.role:
        return f"{robot.name} is a {role} in it, not a {expected.role}"
    if task_spec.features != expected_features:
        feature_count = len(task_spec.features)
        return f"its robots have {feature_count} observations, not {len(expected_features)}"
    if get_action_spec(task_spec, role, policy, robot.learner).names != expected.actions:
        action_kind = get_action_kind(policy, robot.learner.actions)
        required = "the same ones" if action_kind == learner.actions else learner.actions
        return f"{robot.name} had learner.actions={action_kind} in it, not {required}"

    # A scripted, random or idle policy decides at every step.
    if policy in FIXED_POLICIES:
        action_repeat = 1
        has_early_decisions = False
    else:
        action_repeat = robot.learner.action_repeat
        # `learner.until` lists events that end an action before `action_repeat` steps.
        has_early_decisions = bool(getattr(robot.learner, "until", None))
    if action_repeat % learner.action_repeat != 0:
        return f"{robot.name} had learner.action_repeat={action_repeat} in it; set that here too"
    if has_early_decisions and learner.action_repeat > 1:
        return f"{robot.name} ended its choices by learner.until in it; set learner.action_repeat=1"
    # With `team_reward`, a robot also learns from its teammates' rewards.
    if learner.team_reward and not robot.learner.team_reward:
        return "it was recorded without learner.team_reward"
    return None
