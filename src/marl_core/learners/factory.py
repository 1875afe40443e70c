"""Construct learners and frozen policies from settings, with the wrappers that they need.

A frozen policy neither explores nor learns. `action_repeat` is the frame skip.
"""

import math
from dataclasses import replace

from marl_core.env.turn_schedule import EVERY_STEP, TurnSchedule
from marl_core.errors import UserError
from marl_core.learners.base import Learner
from marl_core.learners.policy import BatchPolicy
from marl_core.learners.registry import ALGORITHMS
from marl_core.learners.spec import IncompatibleLearnerError, LearnerSpec, PolicySpec
from marl_core.learners.wrappers.action_repeat import ActionRepeatPolicy
from marl_core.learners.wrappers.base import LearnerWrapper
from marl_core.learners.wrappers.turn_based import TurnBasedPolicy
from marl_core.settings.learner import LearnerSettings


def check_learner(settings: LearnerSettings, spec: PolicySpec, robot_name: str) -> None:
    """Raise a `UserError` that names the robot if the algorithm does not support `spec`."""
    try:
        ALGORITHMS[settings.algorithm].check_compatibility(settings, spec)
    except IncompatibleLearnerError as error:
        raise UserError(f"{robot_name} cannot use {settings.algorithm}: {error}") from error


def create_learner(
    settings: LearnerSettings, spec: LearnerSpec, turn: TurnSchedule = EVERY_STEP
) -> Learner:
    """Return an untrained learner. The caller must call it and its policy at every step.

    Args:
        settings: The robots' `learner` section.
        spec: The batch of robots, and the conditions of training.
        turn: The steps at which the robots move, in a turn-based game.
    """
    learner_class = ALGORITHMS[settings.algorithm]
    if turn != EVERY_STEP:
        # The robots move from step `start` until step `end` of each round of `period` steps.
        move_count = math.ceil(spec.total_steps * (turn.end - turn.start) / turn.period)
        learner = learner_class(settings, replace(spec, total_steps=move_count))
        return LearnerWrapper(learner, TurnBasedPolicy(learner.policy, spec, settings.gamma, turn))
    if settings.action_repeat > 1 and not learner_class.capabilities.handles_action_repeat:
        learner = learner_class(settings, spec)
        return LearnerWrapper(learner, ActionRepeatPolicy(learner.policy, spec, settings))
    return learner_class(settings, spec)


def create_frozen_policy(
    settings: LearnerSettings, spec: PolicySpec, turn: TurnSchedule = EVERY_STEP
) -> BatchPolicy:
    """Return an algorithm's policy without a learner. The caller must call it at every step."""
    learner_class = ALGORITHMS[settings.algorithm]
    policy = learner_class.create_policy(settings, spec)
    if learner_class.capabilities.handles_action_repeat and turn == EVERY_STEP:
        return policy
    return wrap_policy(policy, settings, spec, turn)


def wrap_policy(
    policy: BatchPolicy, settings: LearnerSettings, spec: PolicySpec, turn: TurnSchedule
) -> BatchPolicy:
    """Make a frozen policy act only on its turns, or once in `settings.action_repeat` steps."""
    if turn != EVERY_STEP:
        return TurnBasedPolicy(policy, spec, settings.gamma, turn)
    if settings.action_repeat > 1:
        return ActionRepeatPolicy(policy, spec, settings)
    return policy
