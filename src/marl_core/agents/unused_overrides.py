"""Find the overrides that a command would not use.

A file serves several commands and worlds, so it may contain any of these settings. Scripts pass one
list of overrides to several commands, so an override for another command or world gets only a
notice. An override that a robot's saved policy would silently replace is an error.

`marl team` runs an experiment as ROS 2 nodes, and `marl train` uses the twin (the built-in 2D
simulator). The section `floor` is the setup of a real-time world, such as its source of poses.
"""

from collections.abc import Iterable

from marl_core.agents.policy_resolver import resolve_policies
from marl_core.agents.resolved_policy import ExecutionMode, ResolvedPolicy
from marl_core.loading.unused_settings import UnusedSetting, report_unused_settings
from marl_core.settings.experiment import ExperimentSettings, RobotSettings
from marl_core.settings.learner import ONNX_ALGORITHM, LearnerSettings
from marl_core.settings.migrations import upgrade_learner_key, upgrade_section_name
from marl_core.settings.overrides import AnyOverride, parse_override
from marl_core.tasks.registry import TASKS

# `from_bag` names a bag to pretrain on, and `split_mb` is the size of each file of a new bag.
TRAINING_KEYS = ("train", "from_bag")
TEAM_KEYS = ("learn", "record", "split_mb", "start_timeout", "step_timeout")
# The keys of `marl team` and `marl eval`, which `marl train` only stores.
EXECUTION_KEYS = (*TEAM_KEYS, "world", "episodes", "gui", "real_time_factor", "floor", "emulator")
KEYS_BY_POSE_SOURCE = {
    "mocap": ("floor.mocap", "floor.up", "floor.origin", "emulator.up", "emulator.pose_sources"),
    "odom": ("floor.drift", "floor.heading_error", "floor.heading_drift"),
}
# The reward computation, exact evaluation or the choice of a pretrained policy read these from the
# experiment, even if the robot's policy is frozen (does not learn).
EXPERIMENT_LEARNER_KEYS = ("algorithm", "gamma", "team_reward", "team_weight", "team_radius")


def check_overrides(
    experiment: ExperimentSettings, overrides: Iterable[AnyOverride], mode: ExecutionMode
) -> None:
    """Raise a `UserError`, or print notices, for the result of `find_unused_overrides`."""
    report_unused_settings(find_unused_overrides(experiment, overrides, mode))


def find_unused_overrides(
    experiment: ExperimentSettings, overrides: Iterable[AnyOverride], mode: ExecutionMode
) -> list[UnusedSetting]:
    """Return those of `overrides` that have no effect on a command.

    Args:
        experiment: The settings, with the overrides applied.
        overrides: The overrides that the user gave to this command.
        mode: The command.
    """
    policies = resolve_policies(experiment, mode)
    notices = _list_notices(experiment, policies, mode)
    unused_settings = []
    for override in map(parse_override, overrides):
        if override.is_null:
            continue
        # The `upgrade_` functions translate a key's name from the previous settings format.
        key_parts = upgrade_section_name(override.key).split(".")
        affected_policies = policies
        # `robots.NAME.KEY` affects one robot, and is then treated as `KEY`.
        if key_parts[0] == "robots" and len(key_parts) > 2:
            affected_policies = [
                policy
                for policy in policies
                if key_parts[1] in (policy.metadata.robot, str(policy.robot_index))
            ]
            key_parts = key_parts[2:]
        error = None
        if key_parts[0] == "learner" and len(key_parts) > 1 and affected_policies:
            error = _explain_unused_learner_key(experiment, affected_policies, key_parts[1], mode)
        notice = notices.get(key_parts[0]) or notices.get(".".join(key_parts[:2]))
        if error:
            unused_settings.append(UnusedSetting(override.key, str(override), error))
        elif notice:
            unused_settings.append(
                UnusedSetting(override.key, str(override), notice, is_error=False)
            )
    return unused_settings


def _list_notices(
    experiment: ExperimentSettings, policies: list[ResolvedPolicy], mode: ExecutionMode
) -> dict[str, str]:
    """Return why each key or section has no effect. Turning an unused feature off is not listed."""
    if mode == "train":
        reasons = _list_training_notices(experiment, policies)
    else:
        reasons = _list_world_notices(experiment) | _list_execution_notices(experiment, mode)
    uses_torch = any("torch" in policy.required_libraries for policy in policies)
    if experiment.device != "cpu" and not uses_torch:
        reasons["device"] = "because no deep learner is learning"
    return reasons


def _list_training_notices(
    experiment: ExperimentSettings, policies: list[ResolvedPolicy]
) -> dict[str, str]:
    """Return why each key or section has no effect on `marl train`."""
    reason = "on training, which uses the twin; the run keeps it for `marl eval` and `marl team`"
    # `start` is a robot's pose at its first odometry message.
    reasons = dict.fromkeys((*EXECUTION_KEYS, "start"), reason)
    if experiment.world_traits.is_batched:  # the world is the twin, which training does use
        del reasons["world"]
    # `train.pool` is the number of past policies from which self-play samples opponents.
    if all(policy.source != "self_play" for policy in policies):
        reasons["train.pool"] = "unless a team's policy is self_play"
    if experiment.train.randomise and not TASKS[experiment.task.name].has_physics:
        reasons["train.randomise"] = f"in {experiment.task.name}, a game with no physics"
    return reasons


def _list_execution_notices(experiment: ExperimentSettings, mode: ExecutionMode) -> dict[str, str]:
    """Return why each key or section has no effect on `marl eval` or `marl team`."""
    reasons = dict.fromkeys(TRAINING_KEYS, f"on `marl {mode}`; it is for `marl train`")
    # Training samples the reward threshold tau from `shaping.tau_range`. Outside training, that key
    # still selects the shaping function `negative_step`.
    reasons["shaping.tau_range"] = f"on tau in `marl {mode}`; only training draws from it"
    if mode == "eval":
        enabled_keys = [key for key in (*TEAM_KEYS, "checkpoint_every") if getattr(experiment, key)]
        reasons |= dict.fromkeys(enabled_keys, "on `marl eval`; it is for `marl team`")
    elif not experiment.record:
        reasons["split_mb"] = "because record is false"
    if mode == "eval" or not experiment.learn:
        learning_features = {
            # The fraction of games that start in a random state.
            "task.scatter": getattr(experiment.task, "scatter", 0),
            "communication.episodes": experiment.communication.episodes,
            "communication.policies": experiment.communication.policies != "none",
        }
        for key, is_enabled in learning_features.items():
            if is_enabled:
                reasons[key] = "because no robot is learning"
    return reasons


def _list_world_notices(experiment: ExperimentSettings) -> dict[str, str]:
    """Return why each key or section has no effect in the experiment's world."""
    reasons = {}
    world = experiment.world
    if not experiment.world_traits.uses_emulator:
        reasons["emulator"] = f"on world={world}; it is for world=emulated"
    if not experiment.is_real_time:
        reason = f"on world={world}; it is for the worlds emulated, ros_gz and robots"
        return reasons | dict.fromkeys(("floor", "start"), reason)
    if experiment.real_time_factor not in (None, 0, 1):
        reasons["real_time_factor"] = f"on world={world}, which runs in real time"
    for pose_source, keys in KEYS_BY_POSE_SOURCE.items():
        if pose_source != experiment.floor.poses:
            reasons |= dict.fromkeys(keys, f"unless floor.poses={pose_source}")
    return reasons


def _explain_unused_learner_key(
    experiment: ExperimentSettings, policies: list[ResolvedPolicy], name: str, mode: ExecutionMode
) -> str | None:
    """Return why the robots of `policies` all ignore `learner.<name>`, or None if one uses it."""
    trainable_policies = [
        policy
        for policy in policies
        if experiment.has_trainable_policy(experiment.robots[policy.robot_index])
    ]
    if not trainable_policies:
        algorithm = experiment.robots[policies[0].robot_index].learner.algorithm
        is_base_key = upgrade_learner_key(name, algorithm) in LearnerSettings.model_fields
        is_for_one_robot = len(policies) < len(experiment.robots)
        if is_for_one_robot and not is_base_key:
            return f"on the policy `{policies[0].source}`"
        return None
    has_bag = mode == "train" and bool(experiment.from_bag)
    reasons = []
    for policy in trainable_policies:
        robot = experiment.robots[policy.robot_index]
        field_name = upgrade_learner_key(name, robot.learner.algorithm)
        if hasattr(robot.learner, field_name):
            reasons.append(_explain_unused_robot_key(robot, policy, field_name, has_bag))
    return reasons[0] if reasons and all(reasons) else None


def _explain_unused_robot_key(
    robot: RobotSettings, policy: ResolvedPolicy, field_name: str, has_bag: bool
) -> str | None:
    """Return why one robot ignores a field of its learner, or None if it uses it."""
    if policy.is_learning:
        if field_name == "cql_weight" and not has_bag:
            return "unless `marl train` is given from_bag"
        return None
    saved_learner = policy.metadata.learner
    if field_name in EXPERIMENT_LEARNER_KEYS or saved_learner.algorithm == ONNX_ALGORITHM:
        return None
    if getattr(saved_learner, field_name, None) == getattr(robot.learner, field_name):
        return None
    return f"because {robot.name} plays a frozen policy, with the settings of its training"
