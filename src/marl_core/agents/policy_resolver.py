"""Determine each robot's initial policy and whether it learns, and reject what is incompatible.

The mode "team" is `marl team`, which runs each robot as a separate ROS 2 node. A role is a kind of
player in a task, such as hunter or prey. Diminishing reward scales a robot's reward down as the sum
of its rewards over the last `shaping.window` steps grows.
"""

from pathlib import Path
from typing import Any

from marl_core.agents.onnx_metadata import check_onnx_metadata
from marl_core.agents.onnx_policy import OnnxModel
from marl_core.agents.resolved_policy import (
    KINDS_WITHOUT_FILE,
    NON_TRAINABLE_KINDS,
    ExecutionMode,
    PolicyKind,
    ResolvedPolicy,
    is_onnx_policy,
)
from marl_core.agents.saved_policy import SavedPolicy, load_saved_policy
from marl_core.communication.compatibility import check_communication
from marl_core.env.actions import get_action_spec
from marl_core.env.agent_features import append_agent_features
from marl_core.env.specs import TaskSpec
from marl_core.errors import UserError
from marl_core.learners.factory import check_learner
from marl_core.learners.spec import IncompatibleLearnerError, LearnerSpec, PolicySpec
from marl_core.settings.experiment import ExperimentSettings, RobotSettings
from marl_core.storage.checkpoint import PolicyMetadata
from marl_core.tasks.registry import get_task_spec
from marl_core.utils.dependencies import find_missing_dependencies

# The learner settings that determine a model's structure. Further training cannot change them.
# `hidden` has the sizes of the hidden layers, and `features` the state encoding.
STRUCTURAL_KEYS = ("algorithm", "hidden", "features")


class PolicyMismatchError(UserError):
    """A saved policy does not match its robot."""


def build_policy_metadata(
    experiment: ExperimentSettings, task_spec: TaskSpec, robot_index: int
) -> PolicyMetadata:
    """Return the header that a policy would have if it were trained for this robot."""
    robot, role = experiment.robots[robot_index], task_spec.get_role(robot_index)
    return PolicyMetadata(
        task=experiment.task.name,
        role=role,
        robot=robot.name,
        max_speed=robot.effective_max_speed,
        features=append_agent_features(task_spec.observation).names,
        actions=get_action_spec(task_spec, role, PolicyKind.UNTRAINED, robot.learner).names,
        learner=robot.learner,
        shaping=robot.shaping,
        task_settings=experiment.task.model_dump(mode="json"),
    )


def resolve_policies(experiment: ExperimentSettings, mode: ExecutionMode) -> list[ResolvedPolicy]:
    """Return the result of `resolve_policy` for every robot."""
    task_spec = get_task_spec(experiment)
    robot_indices = range(len(experiment.robots))
    return [resolve_policy(experiment, task_spec, index, mode) for index in robot_indices]


def resolve_policy(
    experiment: ExperimentSettings, task_spec: TaskSpec, robot_index: int, mode: ExecutionMode
) -> ResolvedPolicy:
    """Load a robot's policy, and decide whether the robot learns under the command `mode`.

    Raises:
        PolicyMismatchError: The saved policy does not match the robot.
        UserError: The file cannot be read, or the algorithm does not support the experiment.
    """
    robot = experiment.robots[robot_index]
    source = experiment.get_policy(robot)
    expected = build_policy_metadata(experiment, task_spec, robot_index)
    if source == PolicyKind.SELF_PLAY:
        counterpart_index = find_self_play_counterpart(experiment, task_spec, robot_index)
        counterpart = resolve_policy(experiment, task_spec, counterpart_index, mode)
        return _resolve_self_play(robot_index, expected, counterpart)

    saved = None if source in KINDS_WITHOUT_FILE else load_saved_policy(source, expected)
    is_onnx = saved is not None and is_onnx_policy(saved.metadata)
    is_learning = not is_onnx and _should_robot_learn(experiment, robot, mode)
    if is_learning and robot.learner.action_repeat > task_spec.max_episode_steps:
        raise UserError(
            f"learner.action_repeat={robot.learner.action_repeat} is longer than an episode "
            f"({task_spec.max_episode_steps} steps), so there is nothing to learn from"
        )
    if is_learning or source == PolicyKind.UNTRAINED:
        run_count = experiment.runs if mode == "train" else 1
        spec = _build_check_spec(task_spec, robot_index, expected, run_count, is_learning)
        check_learner(robot.learner, spec, robot.name)
        if isinstance(spec, LearnerSpec):
            _check_communication(experiment, robot, spec)
    if saved is None:
        return ResolvedPolicy(robot_index, source, expected, is_learning)

    _check_saved_policy(saved, expected, is_learning)
    metadata = expected if is_learning else saved.metadata.model_copy(update={"robot": robot.name})
    return ResolvedPolicy(robot_index, source, metadata, is_learning, saved.parameters)


def _resolve_self_play(
    robot_index: int, expected: PolicyMetadata, counterpart: ResolvedPolicy
) -> ResolvedPolicy:
    """Return a frozen copy of `counterpart` for the robot that `expected` describes."""
    metadata = counterpart.metadata
    # Joint fields are all robots' actions or rewards, in the order of the robots.
    if metadata.learner.required_joint_fields or metadata.actions != expected.actions:
        raise UserError(
            f"{expected.robot} cannot be set to self_play: the policy of {metadata.robot} has "
            "other actions, or depends on its index among the robots; let both teams learn"
        )
    return ResolvedPolicy(
        robot_index,
        source=PolicyKind.SELF_PLAY.value,
        metadata=metadata.model_copy(update={"robot": expected.robot}),
        is_learning=False,
        parameters=counterpart.parameters,
    )


def _should_robot_learn(
    experiment: ExperimentSettings, robot: RobotSettings, mode: ExecutionMode
) -> bool:
    """Return whether the robot learns. Raise if it is untrained and is expected to, but cannot."""
    if robot.frozen or not experiment.has_trainable_policy(robot):
        return False
    if mode == "train":
        return True
    # `learn` enables learning in the ROS nodes.
    if mode != "team" or not experiment.learn:
        return False
    if not robot.learner.requires_centralized_training:
        return True
    if experiment.get_policy(robot) == PolicyKind.UNTRAINED:
        raise UserError(
            f"{robot.name} cannot learn in the nodes: its {robot.learner.algorithm} learner needs "
            "the whole team's experience. Run `marl train` first and set policy=RUN, or choose "
            "dqn or ippo with learner.shared=false"
        )
    return False


def _build_check_spec(
    task_spec: TaskSpec,
    robot_index: int,
    metadata: PolicyMetadata,
    run_count: int,
    is_learning: bool,
) -> PolicySpec:
    """Return a spec for compatibility checks: one robot, one environment and one step."""
    fields: dict[str, Any] = {
        "seeds": tuple(range(run_count)),
        "robot_indices": (robot_index,),
        "env_count": 1,
        "observation_size": len(metadata.features),
        "action_count": len(metadata.actions),
        "task_spec": task_spec,
        "uses_diminishing_reward": metadata.shaping.function != "none",
    }
    return LearnerSpec(**fields, total_steps=1) if is_learning else PolicySpec(**fields)


def _check_communication(
    experiment: ExperimentSettings, robot: RobotSettings, spec: LearnerSpec
) -> None:
    try:
        check_communication(experiment, spec)
    except IncompatibleLearnerError as error:
        raise UserError(f"{robot.name} cannot use {robot.learner.algorithm}: {error}") from error


def _check_saved_policy(saved: SavedPolicy, expected: PolicyMetadata, is_learning: bool) -> None:
    prefix = f"the policy {saved.path} does not fit {expected.robot}"
    mismatch = saved.metadata.find_mismatch(expected) or _find_settings_mismatch(
        saved.metadata, expected, is_learning
    )
    if mismatch:
        raise PolicyMismatchError(f"{prefix}: {mismatch}")
    # Without onnxruntime, the command repeats this check after it restarts in a Python that has it.
    if is_onnx_policy(saved.metadata) and not find_missing_dependencies(["onnxruntime"]):
        is_continuous = saved.metadata.learner.actions == "continuous"
        try:
            model = OnnxModel(
                saved.parameters, len(expected.features), len(expected.actions), is_continuous
            )
            metadata = saved.metadata.model_copy(update={"shaping": expected.shaping})
            check_onnx_metadata(model.metadata, metadata)
        except UserError as error:
            raise UserError(f"{prefix}: {error}") from error


def _find_settings_mismatch(
    saved: PolicyMetadata, expected: PolicyMetadata, is_learning: bool
) -> str | None:
    """Return why the saved `learner` or `shaping` conflicts with the experiment, or None."""
    if is_learning:
        for key in STRUCTURAL_KEYS:
            saved_value = getattr(saved.learner, key, None)
            value = getattr(expected.learner, key, None)
            if saved_value != value:
                return f"learner.{key} is {saved_value} in the policy and {value} in the experiment"
    elif saved.shaping.function == "none" and expected.shaping.function != "none":
        return "it never learned diminishing reward; set shaping.function=none"
    return None


def find_self_play_counterpart(
    experiment: ExperimentSettings, task_spec: TaskSpec, robot_index: int
) -> int:
    """Return the index of the robot whose policies a `self_play` robot plays.

    The n-th robot of its team plays the n-th trainable robot of its role, cyclically.
    """
    robot = experiment.robots[robot_index]
    candidate_indices = [
        index
        for index, candidate in enumerate(experiment.robots)
        if task_spec.get_role(index) == task_spec.get_role(robot_index)
        and experiment.get_policy(candidate) not in (*NON_TRAINABLE_KINDS, PolicyKind.SELF_PLAY)
    ]
    if not candidate_indices:
        raise UserError(f"{robot.name} is set to self_play, but no robot with its role learns")
    index_in_team = sum(other.team == robot.team for other in experiment.robots[:robot_index])
    return candidate_indices[index_in_team % len(candidate_indices)]


def get_required_libraries(experiment: ExperimentSettings, mode: ExecutionMode) -> list[str]:
    """Return the optional modules that the robots import. This also checks their policies."""
    resolved_policies = resolve_policies(experiment, mode)
    return sorted({name for resolved in resolved_policies for name in resolved.required_libraries})


def format_policy_label(experiment: ExperimentSettings) -> str:
    """Return the robots' distinct policies as a short label, such as "pretrained + scripted"."""
    names = (Path(experiment.get_policy(robot)).name for robot in experiment.robots)
    return " + ".join(dict.fromkeys(names))
