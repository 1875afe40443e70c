"""The action space that a policy and its learner settings select.

A behaviour is a feedback controller that the task provides, such as driving to the nearest food. A
role is a kind of robot in the task, such as hunter or prey.
"""

from collections.abc import Sequence

import numpy as np

from marl_core.env.specs import ActionKind, ActionSpec, TaskSpec
from marl_core.settings.learner import LearnerSettings

# The left and right wheel speeds of each motion primitive, as fractions of the maximum speed.
PRIMITIVES = {
    "stop": (0.0, 0.0),
    "forward": (1.0, 1.0),
    "veer_left": (0.6, 1.0),
    "veer_right": (1.0, 0.6),
    "turn_left": (0.0, 1.0),
    "turn_right": (1.0, 0.0),
    "spin_left": (-1.0, 1.0),
    "spin_right": (1.0, -1.0),
    "back": (-0.5, -0.5),
}
# PRIMITIVES as continuous actions, [primitives, 2]: linear and angular velocity in [-1, 1].
PRIMITIVE_VELOCITIES = (
    np.array([(right + left, right - left) for left, right in PRIMITIVES.values()]) / 2
)


def get_action_kind(policy: str, learner_actions: str) -> ActionKind:
    """Return the kind of a robot's actions, given its policy and its `learner.actions`."""
    if policy == "scripted":
        return ActionKind.BEHAVIOURS
    if policy == "idle":
        return ActionKind.PRIMITIVES
    return ActionKind(learner_actions)


def build_robot_action_spec(
    behaviours: Sequence[str], policy: str, learner: LearnerSettings
) -> ActionSpec:
    """Return the action space of a robot in a task with physics (not a matrix or grid game).

    Args:
        behaviours: Every behaviour of the robot's role.
        policy: The robot's policy. A script chooses among all behaviours.
        learner: The robot's learner settings. `learner.behaviours` may select some behaviours.
    """
    kind = get_action_kind(policy, learner.actions)
    if kind is ActionKind.CONTINUOUS:
        return ActionSpec(kind, ("v", "w"))
    if kind is ActionKind.PRIMITIVES:
        return ActionSpec(kind, tuple(PRIMITIVES))
    selected = tuple(name for name in behaviours if name in learner.behaviours)
    if policy == "scripted" or not selected:
        return ActionSpec(kind, tuple(behaviours))
    return ActionSpec(kind, selected)


def get_action_spec(
    task_spec: TaskSpec, role: str, policy: str, learner: LearnerSettings
) -> ActionSpec:
    """Return the action space of a robot with `role`, under the given policy and learner.

    In a grid or matrix game, which has no physics, the actions depend on the role alone.
    """
    if task_spec.has_physics:
        return build_robot_action_spec(task_spec.behaviours[role], policy, learner)
    return task_spec.actions[task_spec.robot_roles.index(role)]
