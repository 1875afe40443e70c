"""Exports the transitions of a bag as a table, with one row for each robot and step."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from marl_core.bags.step_reader import StepReader
from marl_core.bags.step_sorter import RecordedStep
from marl_core.errors import UserError
from marl_core.utils.files import atomic_output_path, escape_csv_cell
from marl_core.utils.signals import ProgressCallback

BATCH_ROW_COUNT = 16_384  # the rows that are in memory at once
WRITER_CLASSES = {".csv": pyarrow.csv.CSVWriter, ".parquet": pyarrow.parquet.ParquetWriter}
# The columns obs.FEATURE and next.FEATURE follow these.
SCALAR_COLUMN_TYPES = {
    "run": pa.string(),  # the run id
    "robot": pa.string(),
    "episode": pa.int64(),
    "step": pa.int64(),
    "time": pa.float64(),  # the observation's stamp, in s
    "choice": pa.int32(),  # the executed discrete action
    "v": pa.float64(),  # the commanded linear velocity, in m/s
    "w": pa.float64(),  # the commanded angular velocity, in rad/s
    "restart": pa.bool_(),  # the bodies were being repositioned, so the action was not executed
    "reward": pa.float32(),
    "guidance": pa.float32(),  # the task's undiscounted shaping reward
    "terminated": pa.bool_(),
    "truncated": pa.bool_(),
}


class _Transition(NamedTuple):
    """One robot's messages of two consecutive steps. `action` is None if the bag lacks it."""

    robot_name: str
    observation: Any
    action: Any
    next_observation: Any


def export_transitions(
    reader: StepReader, output_path: Path, progress_callback: ProgressCallback
) -> int:
    """Write a new CSV or Parquet file, as its suffix says, and return the number of rows."""
    suffix = output_path.suffix.lower()
    if suffix not in WRITER_CLASSES:
        raise UserError(f"--out: {output_path} must end in {' or '.join(WRITER_CLASSES)}")
    if output_path.exists():
        raise UserError(f"{output_path} exists; choose another --out")
    feature_columns = [
        (f"{prefix}.{name}", pa.float32())
        for prefix in ("obs", "next")
        for name in reader.feature_names
    ]
    schema = pa.schema([*SCALAR_COLUMN_TYPES.items(), *feature_columns])
    transitions = _read_transitions(reader)
    row_count = 0
    with (
        atomic_output_path(output_path) as temporary_path,
        WRITER_CLASSES[suffix](str(temporary_path.absolute()), schema) as writer,
    ):
        while batch := list(islice(transitions, BATCH_ROW_COUNT)):
            writer.write(_build_table(batch, schema, escape_formulas=suffix == ".csv"))
            row_count += len(batch)
            progress_callback(reader.bag.progress_fraction)
        if row_count == 0:
            robot_names = " or ".join(reader.experiment.robot_names)
            raise UserError(f"{reader.bag.path} holds no two consecutive steps of {robot_names}")
    return row_count


def _read_transitions(reader: StepReader) -> Iterator[_Transition]:
    """Yield the transitions in which a robot took part, and that a resume did not repeat."""
    robot_names = reader.experiment.robot_names
    # A turn schedule has the steps at which a robot moves: all, unless the game is turn-based.
    turn_schedules = dict(zip(robot_names, reader.task_info.turns, strict=True))
    previous_step: RecordedStep | None = None
    previous_observations: dict[str, Any] = {}
    for step in reader.read_steps():
        observations = {name: reader.get_observation(step, name) for name in robot_names}
        if not all(observations.values()):
            reader.incomplete_count += 1
        if previous_step is not None and step.is_successor_of(previous_step):
            for name, next_observation in observations.items():
                observation = previous_observations[name]
                if observation is None or next_observation is None or name in step.replayed_robots:
                    continue
                # A benched robot is inactive: it has left a real-time run.
                is_benched = observation.benched or next_observation.benched
                if turn_schedules[name].is_active(observation.step) and not is_benched:
                    action = reader.get_action(previous_step, name)
                    yield _Transition(name, observation, action, next_observation)
        previous_step = step
        previous_observations = observations


def _build_table(
    transitions: Sequence[_Transition], schema: pa.Schema, escape_formulas: bool
) -> pa.Table:
    observations = [transition.observation for transition in transitions]
    actions = [transition.action for transition in transitions]
    next_observations = [transition.next_observation for transition in transitions]
    run_ids = [message.run for message in observations]
    if escape_formulas:
        escaped_ids = {run_id: escape_csv_cell(run_id) for run_id in set(run_ids)}
        run_ids = [escaped_ids[run_id] for run_id in run_ids]
    scalar_columns = {
        "run": run_ids,
        "robot": [transition.robot_name for transition in transitions],
        "episode": [message.episode for message in observations],
        "step": [message.step for message in observations],
        "time": [message.stamp.sec + message.stamp.nanosec / 1e9 for message in observations],
        "choice": [message.applied for message in next_observations],
        "v": [None if message is None else message.v for message in actions],
        "w": [None if message is None else message.w for message in actions],
        "restart": [message.restart for message in observations],
        "reward": [message.reward for message in next_observations],
        "guidance": [message.guidance for message in next_observations],
        "terminated": [message.terminated for message in next_observations],
        "truncated": [message.truncated for message in next_observations],
    }
    columns = [scalar_columns[name] for name in SCALAR_COLUMN_TYPES]
    for messages in (observations, next_observations):
        features = np.array([message.features for message in messages], np.float32)
        columns.extend(np.ascontiguousarray(features.T))
    return pa.table(columns, schema=schema)
