"""Check at start-up that a learner supports the experiment's communication.

Teammates can share episodes, which the receiver replays, and policies, whose tables it mixes into
its own by a weighted mean.
"""

import numpy as np

from marl_core.communication.exchange import list_other_team_members
from marl_core.communication.messages import (
    EXTRA_COLUMN_COUNT,
    MAX_EPISODE_STEPS,
    MAX_POLICY_ENTRIES,
)
from marl_core.env.turn_schedule import EVERY_STEP
from marl_core.learners.registry import ALGORITHMS
from marl_core.learners.spec import IncompatibleLearnerError, LearnerSpec
from marl_core.learners.tabular.base import TabularLearner
from marl_core.settings.experiment import ExperimentSettings
from marl_core.utils.memory import describe_memory_shortage

FLOAT32_BYTES = 4  # `EpisodeRecorder` stores float32 rows


def check_communication(experiment: ExperimentSettings, spec: LearnerSpec) -> None:
    """Raise `IncompatibleLearnerError` if the one robot of `spec` cannot use what it is sent."""
    communication = experiment.communication
    robot_index = spec.robot_indices[0]
    shares_policies = communication.policies != "none"
    if not (communication.episodes or shares_policies):
        return
    if not list_other_team_members(experiment, robot_index):
        return
    settings = experiment.robots[robot_index].learner
    learner_class = ALGORITHMS[settings.algorithm]
    if (
        not issubclass(learner_class, TabularLearner)
        or settings.required_joint_fields  # it learns from all robots' actions
        or spec.get_task_spec().turns[0] != EVERY_STEP
    ):
        raise IncompatibleLearnerError(
            "it cannot share episodes or policies, which requires a table over the robot's "
            "individual actions, in a task without turns"
        )
    if communication.episodes:
        _check_episode_sharing(experiment, spec, learner_class)
    if shares_policies:
        _check_policy_sharing(experiment, spec, learner_class)


def _check_episode_sharing(
    experiment: ExperimentSettings, spec: LearnerSpec, learner_class: type[TabularLearner]
) -> None:
    robot_index, task_spec = spec.robot_indices[0], spec.get_task_spec()
    settings = experiment.robots[robot_index].learner
    table_spec = learner_class.get_table_spec(settings, spec)
    if (
        not learner_class.capabilities.is_off_policy
        or table_spec.is_blended  # a state's values combine several rows
        or table_spec.layout is None  # the rows are a game's states, and not encoded features
        or settings.team_reward  # it also learns from its teammates' rewards
    ):
        raise IncompatibleLearnerError(
            "it cannot replay other robots' episodes; q, hysteretic_q and vqql can, on features "
            "with one row for each state, and without learner.team_reward"
        )
    encoder_defaults = task_spec.get_encoder_defaults(task_spec.get_role(robot_index))
    # `decision_feature` names a feature that is 0 while the robot's action has no effect.
    if encoder_defaults and encoder_defaults.decision_feature:
        raise IncompatibleLearnerError(
            "it cannot replay episodes in a task where robots decide only at some steps"
        )
    env_count = experiment.runs * experiment.train.envs
    # A recorded step is an observation, an action, a reward and a shaping reward.
    row_size = spec.observation_size + EXTRA_COLUMN_COUNT
    step_bytes = FLOAT32_BYTES * env_count * row_size
    step_count = task_spec.max_episode_steps
    if step_count > MAX_EPISODE_STEPS or describe_memory_shortage(step_count * step_bytes):
        raise IncompatibleLearnerError(
            f"it shares episodes of at most {MAX_EPISODE_STEPS:,} steps, and one for each of "
            f"{env_count:,} environments must fit in memory"
        )


def _check_policy_sharing(
    experiment: ExperimentSettings, spec: LearnerSpec, learner_class: type[TabularLearner]
) -> None:
    robot_index, task_spec = spec.robot_indices[0], spec.get_task_spec()
    settings = experiment.robots[robot_index].learner
    table_spec = learner_class.get_table_spec(settings, spec)
    # With vector quantization (`vq`), each robot fits its own prototypes.
    has_learned_codebook = table_spec.layout is not None and table_spec.layout.kind == "vq"
    if not learner_class.tabular_traits.supports_averaging or has_learned_codebook:
        raise IncompatibleLearnerError(
            "its tables cannot be mixed, because their layout or scale differs between robots"
        )
    if spec.markov_game and np.ptp(spec.markov_game.rewards, axis=-1).any():  # axis: players
        raise IncompatibleLearnerError(
            "it mixes policies only in a game in which all players have equal rewards"
        )
    for teammate_index in list_other_team_members(experiment, robot_index):
        teammate = experiment.robots[teammate_index]
        if teammate.frozen or not experiment.has_trainable_policy(teammate):
            continue
        if (
            teammate.learner != settings
            or task_spec.move_names[teammate_index] != task_spec.move_names[robot_index]
            # Diminishing reward adds the robot's recent reward to the state, and so adds rows.
            or (teammate.shaping.function != "none") != spec.uses_diminishing_reward
        ):
            raise IncompatibleLearnerError(
                "it mixes policies only between equal learners, and "
                f"{teammate.name} has other settings"
            )
    if table_spec.entry_count > MAX_POLICY_ENTRIES:
        raise IncompatibleLearnerError(
            f"it shares at most {MAX_POLICY_ENTRIES:,} table entries, not "
            f"{table_spec.entry_count:,}; use coarser learner.features"
        )
