"""`run.json`: the command, the release and the plugins that created a run.

A *team's run* is one that `marl team` executes as ROS nodes. A *plugin* is a user's Python file or
module that registers tasks, algorithms or robot profiles.
"""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from marl_core.errors import UserError
from marl_core.utils import plugins
from marl_core.utils.files import (
    ParseError,
    check_version,
    parse_json_object,
    translate_parse_errors,
)

RUN_METADATA_FILE = "run.json"
FORMAT_VERSION = 1
# A name that is safe for a directory, and a suffix such as `.2` if the run was resumed.
RUN_ID_PATTERN = re.compile(r"\w[\w-]{0,99}(\.\d{1,6})?", re.ASCII)
Command = Literal["demo", "fairness", "train", "eval", "team"]


class RunMetadata(BaseModel):
    """The content of `run.json`. The field names are its keys.

    Attributes:
        version: The format of this file.
        marl_version: The release that created the run. Release 0.1.0 did not record it.
        command: The command that created the run.
        id: The id of a team's run, which is in its messages. It is empty for other commands.
        namespace: The ROS namespace of a team's run.
        settings: A digest of the settings that must not change before the run is resumed.
        plugins: The SHA-256 of each plugin, by its path or module name.
    """

    version: int = FORMAT_VERSION
    marl_version: str | None = None
    command: Command
    id: str = ""
    namespace: str = ""
    settings: str
    plugins: dict[str, str] = {}


def is_valid_run_id(text: str) -> bool:
    """Return whether `text` can be a run's id, and so is safe as a directory's name."""
    return RUN_ID_PATTERN.fullmatch(text) is not None


def read_run_metadata(run_directory: Path) -> RunMetadata:
    """Return the content of the run's `run.json`.

    Raises:
        UserError: The file is missing, damaged or of a newer format.
    """
    path = run_directory / RUN_METADATA_FILE
    if not path.is_file():
        raise UserError(f"{run_directory} is not a run directory: it has no {RUN_METADATA_FILE}")
    with translate_parse_errors(path, f"marl's {RUN_METADATA_FILE}"):
        data = parse_json_object(path.read_bytes())
        check_version(path, data.get("version"), FORMAT_VERSION)
        metadata = RunMetadata.model_validate(data)
        if metadata.id and not is_valid_run_id(metadata.id):
            raise ParseError(f"`id` is {metadata.id!r}, which is not a valid run id")
    return metadata


def is_resumed_team(directory: Path) -> bool:
    """Return whether `directory` is a team's run that has been resumed."""
    metadata = _find_run_metadata(directory)
    return metadata is not None and "." in metadata.id


def check_plugin_hashes(directory: Path) -> None:
    """If `directory` is a run, warn about plugins that have changed since it was created."""
    metadata = _find_run_metadata(directory)
    if metadata is not None:
        plugins.compare_hashes(directory, metadata.plugins)


def _find_run_metadata(directory: Path) -> RunMetadata | None:
    """Return the run's metadata, or None if `directory` is not a readable run."""
    try:
        return read_run_metadata(directory)
    except (UserError, OSError):
        return None
