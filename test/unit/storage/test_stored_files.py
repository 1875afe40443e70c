"""A stored file either loads exactly, or gives an error that names the file and the field."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from marl_core.errors import UserError
from marl_core.storage import checkpoint
from marl_core.storage.effective_settings import ChangeLog
from marl_core.storage.manifest import parse_manifest
from marl_core.storage.run_directory import read_summary
from marl_core.storage.run_metadata import read_run_metadata
from marl_core.utils.files import translate_parse_errors
from support.experiments import load_foraging

PARAMETERS = st.dictionaries(
    st.sampled_from(["table", "actor.0.bias", "é"]),
    arrays(np.float32, array_shapes(), elements=st.floats(-1e6, 1e6, width=32))
    | arrays(np.int64, array_shapes()),
    min_size=1,
)
CHECKPOINT_PATH = Path("swift.safetensors")
VALID_SUMMARY = {"total": 1, "returns": {"swift": 1.0}, "interrupted": False}


@pytest.fixture(scope="module")
def metadata():
    robot = load_foraging().robots[0]
    return checkpoint.PolicyMetadata(
        task="foraging",
        role="forager",
        robot=robot.name,
        max_speed=0.22,
        features=("own.speed",),
        actions=("stop", "forward"),
        learner=robot.learner,
        shaping=robot.shaping,
    )


def convert_to_lists(parameters):
    return {name: (array.dtype, array.tolist()) for name, array in parameters.items()}


@given(PARAMETERS, st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_checkpoint_loads_exactly_or_is_reported_as_damaged(
    metadata, parameters, relative_offset, bit_mask
):
    checkpoint.save_checkpoint(CHECKPOINT_PATH, metadata, parameters)
    loaded_metadata, loaded_parameters = checkpoint.load_checkpoint(CHECKPOINT_PATH)
    assert loaded_metadata == metadata
    assert convert_to_lists(loaded_parameters) == convert_to_lists(parameters)

    content = CHECKPOINT_PATH.read_bytes()
    truncated = content[: int(relative_offset * len(content))]
    corrupted = bytearray(content)
    array_byte_count = sum(array.nbytes for array in parameters.values())  # they end the file
    corrupted[-1 - int(relative_offset * array_byte_count)] ^= bit_mask
    for damaged_content in (truncated, corrupted):
        CHECKPOINT_PATH.write_bytes(damaged_content)
        with pytest.raises(UserError, match="damaged"):
            checkpoint.load_checkpoint(CHECKPOINT_PATH)


@pytest.mark.parametrize(
    ("changes", "expected_detail"),
    [
        ({"max_speed": "fast"}, "`max_speed`"),
        ({"learner": None}, "`learner.algorithm` is missing"),
        ({"learner": {"algorithm": "dqn", "gamma": 2}}, "learner.gamma: should be less"),
        ({"learner": {"algorithm": ["dqn"]}}, "learner.algorithm: unknown"),
        ({"version": "1"}, "`version` should be an integer"),
        ({"kind": "resume state"}, "its `kind` is 'resume state'"),
    ],
)
def test_an_invalid_checkpoint_header_names_the_field(metadata, changes, expected_detail):
    checkpoint.FORMAT.save(CHECKPOINT_PATH, metadata.model_dump(mode="json") | changes, {})
    with pytest.raises(
        UserError, match=f"{CHECKPOINT_PATH} is damaged.*{expected_detail}"
    ) as error:
        checkpoint.load_checkpoint(CHECKPOINT_PATH)
    assert error.value.__cause__ is not None


@pytest.mark.parametrize(
    ("file_name", "read_file", "content", "expected_detail"),
    [
        ("run.json", read_run_metadata, [], "expected a JSON object"),
        ("run.json", read_run_metadata, {}, "`version`"),
        ("run.json", read_run_metadata, {"version": 1, "command": "team"}, "`settings`"),
        (
            "run.json",
            read_run_metadata,
            {"version": 1, "command": "team", "settings": "", "id": "../other"},
            "`id`",
        ),
        ("summary.json", read_summary, VALID_SUMMARY | {"returns": {"a": "1"}}, "`returns.a`"),
        ("summary.json", read_summary, VALID_SUMMARY | {"changes": [{}]}, "`changes.0.run`"),
        ("changes.json", ChangeLog, [{"run": "a"}], "`0.episode`"),
    ],
)
def test_an_invalid_json_file_names_the_field(file_name, read_file, content, expected_detail):
    Path(file_name).write_text(json.dumps(content))
    with pytest.raises(UserError, match=f"{file_name} is damaged.*{expected_detail}"):
        read_file(Path())


def test_an_invalid_manifest_names_the_field():
    text = json.dumps({"version": 1, "run": "run", "experiment": {"task": {}}})
    with pytest.raises(UserError, match=r"my_bag is damaged.*`experiment\.task\.name`"):
        parse_manifest(text, "my_bag")


@pytest.mark.parametrize("error_type", [AttributeError, KeyError, TypeError, ValueError])
def test_a_programming_error_is_not_reported_as_a_damaged_file(error_type):
    with pytest.raises(error_type), translate_parse_errors("run.json", "a run's metadata"):
        raise error_type
