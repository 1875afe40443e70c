"""The settings that all learning algorithms share.

*Behaviours* are controllers that a task provides, such as driving to the nearest food. A *role* is
a kind of player, such as hunter or prey.
"""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from marl_core.settings.base import CaseInsensitive, Count, SettingsSection

# Values of `LearnerSettings.required_joint_fields`. They name fields of the observation message:
# every robot's executed action, and every robot's raw reward.
JOINT_ACTIONS = ("all_applied",)
JOINT_ACTIONS_AND_REWARDS = (*JOINT_ACTIONS, "all_rewards")

ONNX_ALGORITHM = "onnx"
"""The value of `learner.algorithm` in a checkpoint that contains an ONNX model."""


class LearnerSettings(SettingsSection):
    """Base class of the `learner` section. Each algorithm adds its hyperparameters."""

    # What the algorithm must observe of the other robots. It receives nothing else about them.
    required_joint_fields: ClassVar[tuple[str, ...]] = ()
    # Default values that replace the fields' defaults in a task with physics (not a matrix or grid
    # game).
    robot_task_defaults: ClassVar[dict[str, Any]] = {}
    # Keys whose meaning is specific to this class and its subclasses. They do not carry over to
    # or from another algorithm that has a key of the same name.
    specific_keys: ClassVar[tuple[str, ...]] = ()

    algorithm: str = "dqn"
    """The name of the learning algorithm. `marl list` shows all of them."""
    actions: Annotated[Literal["primitives", "behaviours", "continuous"], CaseInsensitive] = (
        "primitives"
    )
    """The action space: nine fixed wheel motions (`primitives`), the task's named controllers
    (`behaviours`), or any linear and angular velocity (`continuous`)."""
    behaviours: list[Annotated[str, CaseInsensitive]] = Field([], max_length=32)
    """With `actions: behaviours`, a robot selects only among the behaviours in this list. If its
    role (such as hunter) has none of them, it selects among all of that role's behaviours."""
    action_repeat: Count = Field(1, ge=1, le=50)
    """Each action lasts this many steps. The learner's other step counts then count actions."""
    gamma: float = Field(0.98, ge=0, le=1)
    """The discount factor for each step of 0.1 s."""
    idle_penalty: float = Field(0.05, ge=0, le=100)
    """The maximum penalty per step for staying within one robot radius of a position. The penalty
    rises from 0 after 3 s to this value after 10 s. Only steps in which the task expects motion
    count, as when a forager sees or carries an item. With diminishing reward, steps in which the
    robot's recent reward is at least `shaping.tau` do not count."""
    team_reward: bool = False
    """If true, a robot learns from its shaped reward plus its teammates' rewards before shaping."""
    team_weight: float = Field(1.0, ge=0, le=100)
    """With `team_reward`, the teammates' rewards are multiplied by this weight."""
    team_radius: float | None = Field(None, gt=0, le=1000)
    """With `team_reward`, only teammates within this distance (m) count. If unset, all count."""

    @property
    def requires_centralized_training(self) -> bool:
        """Whether learning needs the whole team's experience, which only `marl train` has."""
        return False

    def find_unused_keys(self) -> dict[str, str]:
        """Return each key that has no effect, with a reason that continues "has no effect"."""
        if self.team_reward:
            return {}
        return dict.fromkeys(("team_weight", "team_radius"), "unless learner.team_reward is true")
