"""Converts a policy's actions into velocity commands.

An action is a behaviour (a controller that the task provides, such as driving to food), a primitive
(a fixed wheel motion), or two fractions of the maximum linear and angular velocity.
"""

import numpy as np

from marl_core.env.actions import PRIMITIVE_VELOCITIES
from marl_core.env.specs import ActionKind, ActionSpec, TaskSpec
from marl_core.scene.diff_drive import DiffDriveParameters
from marl_core.utils.jit import Array

COMMAND_SIZE = 2  # a linear and an angular velocity


class ActionDecoder:
    """Decodes the actions of robots that have the same role and action space.

    A row of the arrays is one robot in one environment.

    Args:
        task_spec: A task in which robots drive, not a matrix or grid game.
        role: The robots' kind of player in the task, such as hunter or prey.
        action_spec: The robots' action space.
        drive_parameters: One row of `Arena.drive_parameters` for each row that is decoded.
    """

    def __init__(
        self, task_spec: TaskSpec, role: str, action_spec: ActionSpec, drive_parameters: Array
    ) -> None:
        self._role = role
        self._action_kind = action_spec.kind
        self._drive_parameters = drive_parameters
        self._behaviour_library = task_spec.behaviour_library
        if action_spec.kind is ActionKind.BEHAVIOURS:
            behaviours = task_spec.behaviours[role]
            self._behaviour_indices = np.array(list(map(behaviours.index, action_spec.names)))
        columns = DiffDriveParameters._make(drive_parameters.T)
        self._max_velocities = np.column_stack(
            [columns.max_speed, columns.max_speed / columns.half_track]
        )

    def decode(self, features: Array, actions: Array) -> Array:
        """Return the commands [rows, 2]: linear velocity in m/s and angular velocity in rad/s.

        Args:
            features: The task's observations, [rows, features].
            actions: An action index, or two continuous values, for each row, in any shape.
        """
        if self._action_kind is ActionKind.BEHAVIOURS:
            assert self._behaviour_library is not None
            return self._behaviour_library.behave(
                self._role,
                np.ascontiguousarray(features),
                self._behaviour_indices[actions.ravel()],
                self._drive_parameters,
            )
        if self._action_kind is ActionKind.CONTINUOUS:
            fractions = actions.reshape(-1, COMMAND_SIZE)
        else:
            fractions = PRIMITIVE_VELOCITIES[actions.ravel()]
        return np.asarray(fractions * self._max_velocities)
