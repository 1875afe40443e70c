"""Copies the readable messages of a truncated or damaged bag to a new, complete bag."""

import os
import shutil
from pathlib import Path
from typing import Any

import yaml

from marl_core.bags.info import BagStatistics
from marl_core.bags.reader import BagReader
from marl_core.bags.writer import BagWriter
from marl_core.errors import UserError
from marl_core.utils.signals import ProgressCallback

SPLIT_BYTES = 256e6  # the size at which the new bag continues in another file


def repair_bag(
    path: Path, output_directory: Path | None, progress_callback: ProgressCallback
) -> dict[str, Any]:
    """Write the new bag, without retransmitted messages.

    Args:
        path: The bag to read, which is not modified.
        output_directory: The new bag. By default, it is BAG_repaired beside the old one.
        progress_callback: Called with the fraction that has been read.

    Returns:
        The old bag's statistics, with the new bag's path (`repaired`) and message count (`kept`).
    """
    bag = BagReader(path, salvage=True)  # skip damaged parts instead of raising an error
    if output_directory is None:
        source = bag.path.resolve()
        source_name = source.name if source.is_dir() else source.stem
        output_directory = source.with_name(f"{source_name}_repaired")
    if output_directory.exists():
        raise UserError(f"{output_directory} exists; choose another --out")
    statistics = BagStatistics(bag)
    temporary_directory = output_directory.with_name(f".{output_directory.name}.{os.getpid()}")
    try:
        writer = BagWriter(temporary_directory, SPLIT_BYTES, output_directory.name)
        message_count = 0
        for record in statistics.read_unique_records(progress_callback):
            writer.write(record)
            message_count += 1
        if message_count == 0:
            raise UserError(f"{path} holds no message that can be read")
        try:
            writer.close()
        except yaml.YAMLError as error:
            raise UserError(f"{path} is damaged: a topic's QoS profiles are not YAML") from error
        temporary_directory.rename(output_directory)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
    return {**statistics.to_dict(), "repaired": str(output_directory), "kept": message_count}
