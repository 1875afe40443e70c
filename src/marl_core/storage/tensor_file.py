"""Named arrays in a safetensors file, with a JSON header and a checksum. Loading runs no code."""

import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from marl_core.utils.files import (
    ParseError,
    atomic_output_path,
    check_version,
    parse_json_object,
    translate_parse_errors,
)
from marl_core.utils.jit import Array

Arrays = dict[str, Array]

METADATA_KEY = "marl"  # the entry of the safetensors metadata that holds the JSON header


class TensorFileFormat(NamedTuple):
    """One type of tensor file. The header stores both fields under their names.

    Attributes:
        kind: The type's name, such as "checkpoint". Stored files must keep matching it.
        version: The version that `save` writes, and the newest that `load` accepts.
    """

    kind: str
    version: int

    def save(self, path: Path, header: dict[str, Any], arrays: Arrays) -> None:
        """Write `arrays`, and the JSON data `header`, atomically."""
        arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
        checksum = _compute_checksum(arrays)
        header = {"kind": self.kind, "version": self.version, "crc32": checksum, **header}
        with atomic_output_path(path) as temporary_path:
            temporary_path.touch()
            file_mode = temporary_path.stat().st_mode  # safetensors would make the file private
            try:
                metadata = {METADATA_KEY: json.dumps(header)}
                safetensors.numpy.save_file(arrays, temporary_path, metadata)
            except safetensors.SafetensorError as error:
                raise OSError(f"{path}: {error}") from error
            temporary_path.chmod(file_mode)

    def load(self, path: Path) -> tuple[dict[str, Any], Arrays]:
        """Return the header, which includes the file's `version`, and the arrays.

        Raises:
            UserError: If the file is damaged, of another kind, or of a newer version.
        """
        with (
            translate_parse_errors(path, f"a marl {self.kind}", safetensors.SafetensorError),
            safetensors.safe_open(path, "numpy") as file,
        ):
            metadata = file.metadata() or {}
            if METADATA_KEY not in metadata:
                raise ParseError(f"its metadata has no entry `{METADATA_KEY}`")
            header = parse_json_object(metadata[METADATA_KEY])
            check_version(path, header.get("version"), self.version)
            if header.get("kind") != self.kind:
                raise ParseError(f"its `kind` is {header.get('kind')!r}")
            arrays = {name: _read_array(file, name) for name in file.keys()}  # noqa: SIM118
            if header.get("crc32") != _compute_checksum(arrays):
                raise ParseError("its arrays do not match its `crc32`")
        return header, arrays


def _read_array(file: Any, name: str) -> Array:
    try:
        array: Array = file.get_tensor(name)
    except (TypeError, AttributeError) as error:  # safetensors' errors for a dtype like bfloat16
        raise ParseError(f"the array `{name}` has a dtype that NumPy lacks") from error
    return array


def _compute_checksum(arrays: Arrays) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].data, checksum)
    return checksum
