"""The CPU time and the memory of `marl bag export` and `marl report` on large bags.

Each bag repeats a team's recorded episodes under new episode numbers, until it has the given size.
"""

import os
import struct
import subprocess
import sys
from itertools import count
from pathlib import Path

from benchmarks.common.arguments import add_work_directory, create_parser
from benchmarks.common.cli_runs import MARL_COMMAND, run_marl
from benchmarks.common.results import BenchmarkResults, record_results
from marl_core.bags import messages
from marl_core.bags.messages import Record
from marl_core.bags.reader import BagReader
from marl_core.bags.schemas import get_codec, read_step_key
from marl_core.bags.writer import BagWriter
from marl_core.loading.loader import load_experiment
from marl_core.storage import manifest

SOURCE_EPISODE_COUNT = 3
SPLIT_BYTES = 256e6
# A step's message starts with the CDR header (4 bytes), the stamp (8) and the run id's length (4).
RUN_ID_OFFSET = 16
UINT32 = struct.Struct("<I")


def create_manifest_record(source_directory: Path, run_id: str, time_record: Record) -> Record:
    """Return the manifest of a very long run, with the times of `time_record`."""
    experiment = load_experiment(str(source_directory), ["episodes=1e6"])
    string_class = messages.get_installed_typestore().types[messages.STRING]
    message = string_class(manifest.serialize_manifest(run_id, experiment))
    topic = messages.make_topic(f"/{manifest.TOPIC}", messages.STRING)
    return time_record._replace(topic=topic, data=get_codec(topic).encode(message))


def write_large_bag(source_directory: Path, bag_directory: Path, size_mb: float) -> None:
    """Repeat the steps of the run in `source_directory` until the new bag has `size_mb`."""
    records = [
        record
        for record in BagReader(source_directory).read_records()
        if record.topic.type_name in messages.STEP_TYPES
    ]
    step_keys = [read_step_key(record) for record in records]
    run_id, _, _ = step_keys[0]
    # The episode number follows the run id and its NUL, aligned to 4 bytes. Patching the bytes is
    # much faster than encoding each message.
    episode_offset = RUN_ID_OFFSET + (len(run_id) + 4) // 4 * 4
    duration_ns = records[-1].log_time_ns - records[0].log_time_ns
    writer = BagWriter(bag_directory, SPLIT_BYTES)
    writer.write(create_manifest_record(source_directory, run_id, records[0]))
    for repetition in count():
        for record, (_, episode, _) in zip(records, step_keys, strict=True):
            data = bytearray(record.data)
            UINT32.pack_into(data, episode_offset, repetition * SOURCE_EPISODE_COUNT + episode)
            time_ns = record.log_time_ns + repetition * duration_ns
            writer.write(Record(record.topic, time_ns, time_ns, bytes(data)))
        if sum(path.stat().st_size for path in bag_directory.iterdir()) >= size_mb * 1e6:
            break
    writer.close()


def measure_command(
    results: BenchmarkResults, label: str, output_path: Path, *arguments: str
) -> None:
    """Run a command that writes `output_path`, and delete that file afterwards."""
    command = [*MARL_COMMAND, *arguments, "--out", output_path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, wait_status, resource_usage = os.wait4(process.pid, 0)
    if wait_status:
        sys.exit(f"failed: {command}")
    results.add_value(f"{label}, CPU time", resource_usage.ru_utime + resource_usage.ru_stime, "s")
    results.add_value(f"{label}, peak memory", resource_usage.ru_maxrss / 1e3, "MB")
    results.add_value(f"{label}, output size", output_path.stat().st_size / 1e6, "MB")
    output_path.unlink()


def main() -> None:
    parser = create_parser(__doc__)
    add_work_directory(parser, "the bags")
    parser.add_argument("sizes_mb", type=float, nargs="+", metavar="SIZE_MB")
    arguments = parser.parse_args()
    work_directory = arguments.work_directory
    source_directory = work_directory / "team"
    overrides = ("world=twin", "robots=4", f"episodes={SOURCE_EPISODE_COUNT}")
    run_marl(source_directory, "team", "foraging", *overrides)
    with record_results("bags") as results:
        for size_mb in arguments.sizes_mb:
            bag_directory = work_directory / f"bag{size_mb:g}"
            if not bag_directory.exists():
                write_large_bag(source_directory, bag_directory, size_mb)
            for file_format in ("parquet", "csv"):
                output_path = work_directory / f"out.{file_format}"
                label = f"{size_mb:g} MB to {file_format}"
                measure_command(results, label, output_path, "bag", "export", str(bag_directory))
            label = f"{size_mb:g} MB to a report"
            measure_command(
                results, label, work_directory / "out.html", "report", str(bag_directory)
            )


if __name__ == "__main__":
    main()
