"""Rewritten, split, truncated and damaged copies of a real team's bag."""

import json
import os
import pickle
import random
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import zstandard

from marl_core.bags import messages
from marl_core.bags.coverage import DroppedSteps
from marl_core.bags.info import inspect_bag
from marl_core.bags.reader import BagReader
from marl_core.bags.repair import repair_bag
from marl_core.bags.schemas import decode_record
from marl_core.bags.step_reader import StepReader
from marl_core.bags.writer import BagWriter
from marl_core.errors import UserError
from marl_core.utils.signals import ignore_progress
from support.bags import (
    CHUNK_MESSAGE_COUNT,
    NO_STEP,
    export_rows,
    get_step,
    read_records,
    replace_fields,
    write_bag,
    write_with_rosbags,
)
from support.experiments import load_foraging
from support.files import REPOSITORY_ROOT, read_directory_contents
from support.in_process import run_command, run_json

LONG_TRANSITION_COUNT = 2 * 3 * 1000  # robots * episodes * steps, in the fixture `long_records`


def get_payloads(records):
    return [record.data for record in records]


def write_split_bag(records, boundaries):
    """Write the bag `bag`, with a new file from each (episode, step) in `boundaries`."""
    writer = BagWriter(Path("bag"), 1e9)
    remaining_boundaries = list(boundaries)
    for index, record in enumerate(records):
        if remaining_boundaries and get_step(record) == remaining_boundaries[0]:
            remaining_boundaries.pop(0)
            writer.start_next_file()
        writer.write(record._replace(log_time_ns=index))
    writer.close()
    return Path("bag")


def corrupt_chunk(data, offset):
    """Return `data` with one inverted byte in the first chunk after `offset`."""
    corrupted = bytearray(data)
    corrupted[data.index(b"zstd", offset) + 500] ^= 0xFF
    return bytes(corrupted)


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("compression", ["NONE", "FILE", "MESSAGE"])
def test_another_writers_bag_gives_the_same_rows(short_records, storage, compression):
    foreign_bag = write_with_rosbags(short_records, "foreign", storage, compression)
    original_contents = read_directory_contents(foreign_bag)
    split_bag = write_bag(short_records, split_bytes=1e4)
    assert len(os.listdir(split_bag)) > 11  # so file 10 must be read after file 9
    expected_rows = export_rows(split_bag)
    assert export_rows(foreign_bag) == expected_rows
    assert export_rows(repair_bag(foreign_bag, None, ignore_progress)["repaired"]) == expected_rows
    assert read_directory_contents(foreign_bag) == original_contents


def test_a_file_truncated_anywhere_yields_a_prefix_of_its_records(short_records):
    data = (write_bag(short_records) / "copy_0.mcap").read_bytes()
    rng = random.Random(0)
    record_counts = []
    for size in sorted([0, 3, 8, len(data) - 1, *rng.sample(range(len(data)), 25)]):
        zero_padding = bytes(rng.choice([0, 4096])) if size > 8 else b""  # as after a power loss
        Path("truncated.mcap").write_bytes(data[:size] + zero_padding)
        reader = BagReader(Path("truncated.mcap"))
        records = list(reader.read_records())
        assert records == short_records[: len(records)]
        assert reader.truncated_files
        record_counts.append(len(records))
    assert record_counts == sorted(record_counts)
    assert len(set(record_counts)) > 12
    assert record_counts[-1] == len(short_records)


@pytest.mark.parametrize("relative_offset", [0, 0.5], ids=["first_chunk", "middle_chunk"])
def test_a_damaged_chunk_is_reported_and_repair_saves_the_others(short_records, relative_offset):
    path = write_bag(short_records) / "copy_0.mcap"
    data = corrupt_chunk(path.read_bytes(), int(relative_offset * path.stat().st_size))
    path.write_bytes(data)
    with pytest.raises(UserError, match=r"copy_0\.mcap is damaged; `marl bag repair`"):
        inspect_bag(Path("copy"), ignore_progress)
    result = run_json("bag", "repair", "copy")
    assert result["kept"] == len(short_records) - CHUNK_MESSAGE_COUNT
    assert result["damaged"] == [str(path)]
    assert path.read_bytes() == data


def test_a_damaged_chunk_in_a_truncated_file_is_reported(short_records):
    data = (write_bag(short_records) / "copy_0.mcap").read_bytes()
    path = Path("truncated.mcap")
    path.write_bytes(corrupt_chunk(data, len(data) // 3)[: len(data) // 2])
    with pytest.raises(UserError, match=r"truncated\.mcap is damaged"):
        inspect_bag(path, ignore_progress)
    assert repair_bag(path, None, ignore_progress)["damaged"] == ["truncated.mcap"]


def write_newer_manifest(records):
    record = next(record for record in records if record.topic.type_name == messages.STRING)
    manifest = json.loads(decode_record(record).data) | {"version": 99}
    write_bag([replace_fields(record, data=json.dumps(manifest))], "bad")


def write_newer_metadata(records):
    path = write_bag(records, "bad") / "metadata.yaml"
    path.write_text(path.read_text().replace("version: 9", "version: 10"))


def write_invalid_metadata(records):
    (write_bag(records, "bad") / "metadata.yaml").write_text("{")


def write_bag_with_missing_file(records):
    (write_bag(records, "bad", split_bytes=1e5) / "bad_1.mcap").unlink()


def write_bag_without_manifest(records):
    write_bag((record for record in records if get_step(record) != NO_STEP), "bad")


def write_unrelated_database(_records):
    with closing(sqlite3.connect("bad")) as database:
        database.execute("CREATE TABLE cats (name)")


@pytest.mark.parametrize(
    ("write_input", "expected_message"),
    [
        (lambda _: Path("bad").write_bytes(pickle.dumps([1])), "not an MCAP or sqlite3 bag"),
        (lambda _: Path("bad").write_text("#ROSBAG V2.0\n"), "not an MCAP or sqlite3 bag"),
        (lambda _: Path("bad").write_bytes(b"SQLite format 3\0" * 99), "is damaged"),
        (lambda _: Path("bad").mkdir(), "holds no bag"),
        (write_unrelated_database, "a database, but not a bag"),
        (write_newer_manifest, "has format 99; upgrade marl"),
        (write_newer_metadata, "has format 10; upgrade marl"),
        (write_bag_with_missing_file, "bad_1.mcap is missing"),
        (write_invalid_metadata, "metadata.yaml is damaged"),
        (write_bag_without_manifest, "with --experiment"),
    ],
)
def test_an_unreadable_input_is_named_and_not_modified(
    short_records, write_input, expected_message
):
    write_input(short_records)
    original_contents = read_directory_contents(".")
    completed = run_command("bag", "export", "bad")
    assert completed.returncode == 2
    assert completed.stderr.count("\n") == 1, completed.stderr
    assert expected_message in completed.stderr
    assert "bad" in completed.stderr
    assert read_directory_contents(".") == original_contents


@pytest.mark.parametrize("has_metadata", [True, False])
def test_files_are_read_in_recording_order_whatever_their_names(long_records, has_metadata):
    boundaries = [(episode, step) for episode in range(3) for step in range(100, 1000, 200)]
    bag = write_split_bag(long_records, boundaries)

    def rename_files(text):
        def format_name(match):
            return f"{match[1]}_lab_2026_03_01-10_00_{int(match[1]):02}.mcap"

        return re.sub(r"bag_(\d+)\.mcap", format_name, text)

    for path in list(bag.iterdir()):
        path.rename(bag / rename_files(path.name))
    metadata_path = bag / "metadata.yaml"
    metadata_path.write_text(rename_files(metadata_path.read_text()))
    if not has_metadata:
        metadata_path.unlink()
    assert get_payloads(read_records(bag)) == get_payloads(long_records)
    result = run_json("bag", "export", bag)
    assert result["transitions"] == LONG_TRANSITION_COUNT
    assert result["dropped_steps"]["total"] == 0


def test_the_order_in_the_metadata_takes_precedence_over_log_times(short_records):
    reversed_times = (
        record._replace(log_time_ns=10**9 - index) for index, record in enumerate(short_records)
    )
    bag = write_bag(reversed_times, split_bytes=1e5)
    assert len(BagReader(bag).files) > 2
    assert get_payloads(read_records(bag)) == get_payloads(short_records)


def test_every_command_counts_the_steps_of_a_missing_middle_file(long_records):
    bag = write_split_bag(long_records, [(0, 900), (2, 50)])
    (bag / "bag_1.mcap").unlink()
    missing_count = 101 + 1001 + 50
    short_training = ("train.steps=1", "train.eval_episodes=1", "learner.warmup=1e9")
    train_command = ("train", "foraging", *short_training, "report=false", "from_bag=bag")
    for command in (("bag", "export", bag), ("bag", "verify", bag), ("report", bag), train_command):
        completed = run_command(*command)
        assert completed.returncode == 2
        assert "bag_1.mcap is missing, so the bag lacks 1,152 steps" in completed.stderr
    for subcommand in ("info", "repair"):
        completed = run_command("bag", subcommand, bag, "--json")
        assert "bag_1.mcap is missing" in completed.stderr
        assert "dropped 1,152 steps" in completed.stderr
        dropped_steps = DroppedSteps.from_dict(json.loads(completed.stdout)["dropped_steps"])
        assert dropped_steps == DroppedSteps(missing_count)

    (bag / "metadata.yaml").unlink()  # as after a crash
    for subcommand, incomplete_count in (("info", 0), ("export", 0), ("verify", 951)):
        dropped_steps = DroppedSteps.from_dict(run_json("bag", subcommand, bag)["dropped_steps"])
        assert dropped_steps == DroppedSteps(missing_count, incomplete=incomplete_count)
    assert "dropped 1,152 steps" in run_command(*train_command).stderr
    assert "dropped 3,003 steps (1,152 missing from the bag" in run_command("report", bag).stderr
    assert "dropped 3,003 steps" in Path("report.html").read_text()


def test_in_real_time_a_gap_across_episodes_gives_a_lower_bound(long_records):
    experiment = load_foraging("world=emulated")
    remaining = [record for record in long_records if not (0, 900) <= get_step(record) < (2, 0)]
    reader = StepReader(write_bag(remaining), experiment=experiment)
    assert len(list(reader.read_steps())) == 900 + 1001
    assert reader.count_dropped_steps().format_message().startswith("dropped at least 2 steps")
    reader = StepReader(write_bag(long_records, "complete"), experiment=experiment)
    assert len(list(reader.read_steps())) == 3003
    assert reader.count_dropped_steps() == DroppedSteps()


def test_late_steps_and_lost_observations_are_counted(long_records):
    def is_lost(record):
        return record.topic.name == "/swift/observation" and get_step(record) in ((1, 7), (1, 9))

    def is_late(record):
        return (0, 10) <= get_step(record) < (0, 30)

    bag = write_bag(sorted((record for record in long_records if not is_lost(record)), key=is_late))
    result = run_json("bag", "export", bag)
    expected = DroppedSteps(out_of_order=20, incomplete=2)
    assert DroppedSteps.from_dict(result["dropped_steps"]) == expected
    assert result["transitions"] == LONG_TRANSITION_COUNT - 2 * 21 - 4
    assert run_json("bag", "info", bag)["dropped_steps"]["incomplete"] == 2


@pytest.mark.parametrize("name", ["truncated.db3", "truncated.db3.zstd"])
def test_repair_is_suggested_for_a_truncated_database_only_if_it_can_help(short_records, name):
    data = (write_with_rosbags(short_records, "foreign") / "foreign.db3").read_bytes()
    if name.endswith(".zstd"):
        data = zstandard.compress(data)
    Path(name).write_bytes(data[: len(data) // 2 + 77])
    assert "`marl bag repair` saves what is left" in run_command("bag", "export", name).stderr
    saved_records = read_records(run_json("bag", "repair", name, "--out", "repaired")["repaired"])
    assert len(saved_records) > len(short_records) // 4
    assert get_payloads(saved_records) == get_payloads(short_records[: len(saved_records)])

    Path(name).write_bytes(data[:200])
    completed = run_command("bag", "export", name)
    assert completed.returncode == 2
    assert "repair" not in completed.stderr
    assert "none of its messages can be read" in completed.stderr


def test_the_schemas_of_other_topics_are_not_parsed_and_survive_repair():
    extended = read_records(REPOSITORY_ROOT / "test/stored/1/team")
    for name in ("Report", "Floor", "Arm", "Status"):
        topic = messages.Topic(f"/{name}", f"marl_msgs/msg/{name}", "ros2msg", b"bool old", "", "h")
        extended.insert(9, messages.Record(topic, 1, 1, b"\0\1\0\0\1"))
    bag = write_bag(extended)
    for command in (("bag", "info"), ("bag", "verify"), ("bag", "export"), ("report",)):
        assert run_command(*command, bag).returncode == 0
    assert read_records(repair_bag(bag, None, ignore_progress)["repaired"]) == extended
