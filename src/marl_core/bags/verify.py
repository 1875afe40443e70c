"""Runs the referee on the states of a bag, and compares its output with the recorded one.

The referee is the object that applies a task's rules, and so computes the rewards. The bodies are
the robots and the ball, each with x, y, yaw and their velocities. The guidance is the task's
shaping reward.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from marl_core.bags.step_reader import StepReader
from marl_core.bags.step_sorter import RecordedStep
from marl_core.env.timestep import TimeStep
from marl_core.errors import UserError
from marl_core.referee.observation_builder import ObservationBuilder
from marl_core.referee.referee import Referee
from marl_core.scene.arena import BODY_STATE_SIZE
from marl_core.sensors.measured_ranges import overwrite_range_features
from marl_core.storage.task_description import advise_plugin_option
from marl_core.utils.jit import Array
from marl_core.utils.signals import ProgressCallback

# The allowed difference from a recorded value, since another processor may round differently. It
# is relative, or absolute for magnitudes below 1.
TOLERANCE = 1e-5


def create_referee(reader: StepReader) -> Referee:
    """Return a referee for one environment, with the settings and the seed of the recorded run."""
    experiment = reader.experiment
    if not experiment.is_task_registered:
        advice = advise_plugin_option(experiment)
        raise UserError(f"{reader.bag.path} cannot be checked without its rules: {advice}")
    return Referee(experiment, np.array([experiment.seed]))


def replay_states(
    reader: StepReader, referee: Referee
) -> Iterator[tuple[RecordedStep, Array | None]]:
    """Step `referee` through the recorded states.

    A state does not include the referee's timers and random number generators. An episode can
    therefore be replayed only from its step 0, and only up to the first missing state.

    Yields:
        Each step of the bag, with its bodies [1, bodies, 6] if it was replayed, and else with
        None. `referee.timestep` then has the step's rewards and observations.
    """
    observation_builder = ObservationBuilder(referee.task, reader.experiment.task)
    observation_spec = referee.task.spec.observation
    last_replayed_step = None
    for step in reader.read_steps():
        state = None
        if step.step == 0 or step.is_successor_of(last_replayed_step):
            state = reader.get_state(step)
        if state is None:
            yield step, None
            continue
        bodies = _convert_bodies(state, referee, reader)
        if step.step == 0:
            referee.reset(np.ones(1, bool), np.array([step.episode]))
        timestep = referee.step(bodies, _convert_choices(state, referee, reader))
        observation_builder.build(bodies, timestep.features)
        try:
            overwrite_range_features(timestep.features[0], observation_spec, state.ranges)
        except ValueError as error:
            raise UserError(
                f"{reader.bag.path} has {len(state.ranges)} ranges in a state, which does not "
                "match its experiment's task.sectors"
            ) from error
        last_replayed_step = step
        yield step, bodies


def _convert_bodies(state: Any, referee: Referee, reader: StepReader) -> Array:
    """Return the state's bodies as an array [1, bodies, 6], in the order of the arena."""
    expected_names = referee.task.arena.body_names
    rows_by_name = {
        body.name: (body.x, body.y, body.yaw, body.vx, body.vy, body.yaw_rate)
        for body in state.bodies
    }
    if rows_by_name.keys() != set(expected_names):
        raise UserError(
            f"{reader.bag.path} has the bodies {', '.join(rows_by_name)}, but its experiment has "
            f"{', '.join(expected_names)}"
        )
    return np.reshape([rows_by_name[name] for name in expected_names], (1, -1, BODY_STATE_SIZE))


def _convert_choices(state: Any, referee: Referee, reader: StepReader) -> Array:
    """Return the actions [1, robots] that led to the state. Only grid and matrix games use them."""
    choices = np.zeros_like(referee.timestep.applied)  # `applied` holds the executed actions
    if state.step > 0 and not referee.task.has_physics:
        if not referee.task.are_actions_legal(state.choices):
            raise UserError(
                f"{reader.bag.path} is damaged: episode {state.episode}, step {state.step} has "
                "moves that do not exist"
            )
        choices[0] = state.choices
    return choices


def verify_bag(reader: StepReader, progress_callback: ProgressCallback) -> dict[str, Any]:
    """Compare each recorded observation's reward, guidance, ending and features with the rules.

    Returns:
        The numbers of steps that were `checked` and `unchecked`, the number of observations with
        `mismatches`, and a description of the `first_mismatch` or None.
    """
    referee = create_referee(reader)
    checked_count = 0
    unchecked_count = 0
    mismatch_count = 0
    first_mismatch = None
    for step, bodies in replay_states(reader, referee):
        is_checked = False
        for robot_index, robot_name in enumerate(reader.experiment.robot_names):
            observation = None if bodies is None else reader.get_observation(step, robot_name)
            if observation is None:
                continue
            is_checked = True
            mismatch = _find_mismatch(observation, referee.timestep, robot_index, reader)
            if mismatch is not None:
                mismatch_count += 1
                location = f"episode {step.episode}, step {step.step}"
                first_mismatch = first_mismatch or f"{location}: {robot_name} {mismatch}"
        if is_checked:
            checked_count += 1
        else:
            unchecked_count += 1
        progress_callback(reader.bag.progress_fraction)
    reader.incomplete_count = unchecked_count
    if checked_count == 0:
        raise UserError(
            f"{reader.bag.path} holds no episode's states and observations from its step 0, "
            "so there is nothing to verify"
        )
    return {
        "checked": checked_count,
        "unchecked": unchecked_count,
        "mismatches": mismatch_count,
        "first_mismatch": first_mismatch,
    }


def _find_mismatch(
    observation: Any, timestep: TimeStep, robot_index: int, reader: StepReader
) -> str | None:
    """Describe the first value of the recorded `observation` that differs from `timestep`."""
    comparisons = [
        ("reward", observation.reward, timestep.reward.item(0, robot_index)),
        ("terminated", observation.terminated, timestep.terminated.item(0)),
        ("truncated", observation.truncated, timestep.truncated.item(0)),
    ]
    # At step 0, guidance is the initial potential, which a bag of release 0.1.0 does not have.
    if observation.step > 0 or observation.guidance != 0:
        expected_guidance = timestep.guidance.item(0, robot_index)
        comparisons.append(("guidance", observation.guidance, expected_guidance))
    expected_features = timestep.features[0, robot_index]
    if observation.features.tobytes() != expected_features.tobytes():
        for name, recorded, expected in zip(
            reader.feature_names, observation.features, expected_features, strict=True
        ):
            comparisons.append((f"the feature {name} =", recorded, expected))
    for name, recorded, expected in comparisons:
        is_close = abs(recorded - expected) <= TOLERANCE * max(1, abs(expected))
        if not is_close:  # also for NaN
            return f"has {name} {recorded:g} in the bag, and {expected:g} by the rules"
    return None
