"""The settings that an ONNX policy was trained with, stored in the model's `metadata_props`."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, ValidationError

from marl_core.errors import UserError
from marl_core.settings.shaping import ShapingSettings
from marl_core.storage.checkpoint import PolicyMetadata

METADATA_KEY = "marl"


class OnnxMetadata(BaseModel):
    """Everything that defines the meaning of a model's inputs and outputs."""

    version: Literal[1] = 1
    task: str
    role: str  # the robot's kind of player in the task, such as hunter or prey
    features: tuple[str, ...]
    actions: tuple[str, ...]
    hold: int  # the stored name of `learner.action_repeat`
    shaping: ShapingSettings


def build_onnx_metadata(policy: PolicyMetadata) -> dict[str, str]:
    """Return the `metadata_props` for a model that was trained under `policy`."""
    metadata = OnnxMetadata(
        task=policy.task,
        role=policy.role,
        features=policy.features,
        actions=policy.actions,
        hold=policy.learner.action_repeat,
        shaping=policy.shaping,
    )
    return {METADATA_KEY: metadata.model_dump_json()}


def check_onnx_metadata(properties: Mapping[str, str], expected: PolicyMetadata) -> None:
    """Raise a `UserError` if `properties` hold metadata that differs from `expected`."""
    if METADATA_KEY not in properties:
        return
    try:
        metadata = OnnxMetadata.model_validate_json(properties[METADATA_KEY])
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(str(part) for part in (METADATA_KEY, *first_error["loc"]))
        raise UserError(f"its metadata `{location}` is invalid: {first_error['msg']}") from error

    stored_interface = metadata.model_dump(include={"task", "role", "features", "actions"})
    mismatch = expected.model_copy(update=stored_interface).find_mismatch(expected)
    if mismatch:
        raise UserError(mismatch)

    value_pairs: dict[str, tuple[object, object]] = {
        "learner.action_repeat": (metadata.hold, expected.learner.action_repeat),
        "shaping.function": (metadata.shaping.function, expected.shaping.function),
    }
    # Shaping reduces a reward according to its sum over `window` steps and the threshold `tau`.
    if metadata.shaping.function != "none" and expected.shaping.function != "none":
        value_pairs["shaping.window"] = (metadata.shaping.window, expected.shaping.window)
        value_pairs["shaping.tau"] = (metadata.shaping.tau, expected.shaping.tau)
    differences = [
        f"{key}={trained} (the experiment has {current})"
        for key, (trained, current) in value_pairs.items()
        if trained != current
    ]
    if differences:
        raise UserError(f"it was trained with {' and '.join(differences)}")
