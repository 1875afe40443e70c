"""`marl bag export`, `marl bag verify`, `from_bag` and reports, on a real team's bag."""

import csv
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest

from marl.report.run_groups import load_run_groups
from marl.training.experiment_runner import create_runner
from marl.training.offline import pretrain_agents
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.bags.info import inspect_bag
from marl_core.bags.repair import repair_bag
from marl_core.bags.schemas import decode_record, read_step_key
from marl_core.bags.step_reader import StepReader
from marl_core.bags.verify import verify_bag
from marl_core.utils.signals import ignore_progress
from support.bags import NO_STEP, export_rows, get_step, replace_fields, write_bag
from support.experiments import load_foraging
from support.in_process import run_command, run_json

EPISODE_COUNT = 12  # of the fixture `recorded_run`
EPISODE_STEPS = 1000
PRINT_LOADED_MODULES = """
import atexit, sys
atexit.register(lambda: print(*sys.modules))
from marl.__main__ import main
main()
"""


def select_topic(records, topic_name):
    return [record for record in records if record.topic.name == topic_name]


def modify_step(records, topic_name, step, **fields):
    """Return `records`, with other values in the message of one step of episode 0."""
    return [
        replace_fields(record, **fields)
        if record.topic.name == topic_name and get_step(record) == (0, step)
        else record
        for record in records
    ]


def test_export_writes_each_transition_once_in_both_formats(recorded_run):
    for name in ("table.csv", "table.parquet"):
        result = run_json("bag", "export", recorded_run, "--out", name)
        assert result["transitions"] == 2 * EPISODE_COUNT * EPISODE_STEPS
    table = pyarrow.parquet.read_table("table.parquet")
    csv_options = pyarrow.csv.ConvertOptions(column_types=table.schema)
    assert pyarrow.csv.read_csv("table.csv", convert_options=csv_options).equals(table)
    swift = {  # each column as [episodes, steps]
        name: column.to_numpy()[::2].reshape(EPISODE_COUNT, -1)
        for name, column in zip(table.column_names, table, strict=True)
    }
    with open(recorded_run / "episodes.csv") as file:
        logged_returns = [float(row["return.swift"]) for row in csv.DictReader(file)]
    assert swift["reward"].sum(axis=1).tolist() == logged_returns
    assert (swift["step"] == np.arange(EPISODE_STEPS)).all()
    assert (swift["truncated"] == (swift["step"] == EPISODE_STEPS - 1)).all()
    assert (swift["obs.food0.cos"][:, 1:] == swift["next.food0.cos"][:, :-1]).all()
    forward_action = 1
    assert set(swift["v"][swift["choice"] == forward_action]) == {0.22}
    repeated = run_command("bag", "export", recorded_run, "--out", "table.csv")
    assert repeated.returncode == 2
    assert "table.csv exists" in repeated.stderr


def test_reading_a_bag_does_not_import_ros(short_records):
    command = [sys.executable, "-c", PRINT_LOADED_MODULES, "bag", "verify"]
    output = subprocess.check_output([*command, write_bag(short_records)], text=True)
    loaded_modules = set(output.split())
    assert "mcap" in loaded_modules
    assert not {"rclpy", "marl_msgs", "torch"} & loaded_modules


@pytest.mark.parametrize("seed", range(3))
def test_duplicates_and_reordering_are_undone_and_no_transition_spans_a_gap(short_records, seed):
    rng = random.Random(seed)
    topic_delays = {record.topic: rng.uniform(0, 2000) for record in short_records}
    lost_records = rng.sample(select_topic(short_records, "/swift/observation"), 20)
    arrivals = []  # the arrival time, and the record
    for index, record in enumerate(short_records):
        if record in lost_records:
            continue
        arrival_time = index + topic_delays[record.topic] + rng.uniform(0, 12)
        arrivals.append((arrival_time, record))
        if get_step(record) != NO_STEP and rng.random() < 0.1:
            arrivals.append((arrival_time + rng.uniform(1, 50), record))
    bag = write_bag(record for _, record in sorted(arrivals, key=lambda arrival: arrival[0]))

    lost_transitions = {
        ("swift", episode, step - offset)
        for episode, step in map(get_step, lost_records)
        for offset in (0, 1)
    }
    assert export_rows(bag) == [
        row
        for row in export_rows(write_bag(short_records, "complete"))
        if (row["robot"], row["episode"], row["step"]) not in lost_transitions
    ]
    unique_count = len(short_records) - len(lost_records)
    (run_statistics,) = inspect_bag(bag, ignore_progress)["runs"].values()
    assert run_statistics["resends"] == len(arrivals) - unique_count
    assert 15 < run_statistics["gaps"] <= 20
    assert repair_bag(bag, None, ignore_progress)["kept"] == unique_count


def test_verify_reports_a_modified_reward(short_records):
    bag = write_bag(modify_step(short_records, "/steady/observation", 7, reward=3.0))
    completed = run_command("bag", "verify", bag)
    assert completed.returncode == 1
    expected = "episode 0, step 7: steady has reward 3 in the bag, and 0 by the rules"
    assert expected in completed.stderr


@pytest.mark.parametrize("value", [9.0, np.nan])
def test_verify_reports_a_modified_feature(short_records, recorded_run, value):
    features = decode_record(select_topic(short_records, "/swift/observation")[5]).features.copy()
    features[StepReader(recorded_run).feature_names.index("food0.cos")] = value
    bag = write_bag(modify_step(short_records, "/swift/observation", 5, features=features))
    result = verify_bag(StepReader(bag), ignore_progress)
    assert result["mismatches"] == 1
    expected = f"episode 0, step 5: swift has the feature food0.cos = {value:g} in the bag"
    assert result["first_mismatch"].startswith(expected)


def test_verify_skips_the_rest_of_an_episode_after_a_missing_state(short_records):
    missing_state = select_topic(short_records, "/marl/state")[400]
    bag = write_bag(record for record in short_records if record is not missing_state)
    expected = {"checked": 500, "unchecked": 601, "mismatches": 0, "first_mismatch": None}
    assert verify_bag(StepReader(bag), ignore_progress) == expected


def test_export_selects_one_of_two_runs_in_a_bag_of_one_topic(short_records):
    observations = select_topic(short_records, "/swift/observation")
    formula_run = [replace_fields(record, run="=1+1") for record in observations[:5]]
    command = ("bag", "export", write_bag(observations + formula_run), "--experiment", "foraging")
    completed = run_command(*command)
    assert "1,099 transitions" in completed.stdout
    assert "--run chooses from =1+1" in completed.stderr
    run_json(*command, "--run", "=1+1", "--out", "second.csv")
    with open("second.csv") as file:
        assert [(row["run"], row["v"]) for row in csv.DictReader(file)] == [("'=1+1", "")] * 4


def test_only_a_command_with_the_experiment_option_suggests_it(short_records):
    bag = write_bag(record for record in short_records if get_step(record) != NO_STEP)
    for command in (("report", bag), ("train", "foraging", f"from_bag={bag}")):
        completed = run_command(*command)
        assert completed.returncode == 2
        assert "marl/experiment was not recorded" in completed.stderr
        assert "--experiment" not in completed.stderr


def test_a_robot_learns_from_a_bag_alone(recorded_run):
    overrides = ("shaping.function=none", "train.steps=1", "train.eval_episodes=30")
    command = ("train", "foraging", *overrides, "report=false")
    pretrained_total = run_json(*command, f"from_bag={recorded_run}")["total"]
    assert pretrained_total > 10 > 3 * run_json(*command)["total"]


@pytest.mark.parametrize("env_count", [1, 4])
def test_each_robot_rebuilds_its_reward_window_from_raw_rewards(short_records, env_count):
    bag = write_bag(record for record in short_records if get_step(record) < (0, 1000))
    experiment = load_foraging(
        "shaping.tau=1",
        "shaping.window=300",
        "shaping.tau_range=null",
        "learner.warmup=1e9",
        "learner.idle_penalty=0",
        "learner.gamma=1",
        "runs=2",
        f"from_bag={bag}",
    )
    rollout_spec = RolloutSpec((0, 1), env_count, total_steps=5000, is_training=True)
    runner = create_runner(experiment, resolve_policies(experiment, "train"), rollout_spec)
    assert pretrain_agents(experiment, runner.agents, ignore_progress)
    replay_state = runner.agents[0].learner.buffer.state_dict()
    rows = export_rows(bag)
    run_index = 1
    for robot_index, robot_name in enumerate(experiment.robot_names):
        robot_rows = [row for row in rows if row["robot"] == robot_name]
        raw_rewards = np.array([0, *(row["reward"] for row in robot_rows)])
        guidance = np.array([0, *(row["guidance"] for row in robot_rows)])
        is_above_threshold = np.convolve(raw_rewards, np.ones(300))[:1000] >= 1
        shaped_rewards = raw_rewards * np.where(np.roll(is_above_threshold, 1), -1, 1)
        if robot_name == "swift":
            assert set(shaped_rewards) == {-1, 0, 1}
        stored_rewards = replay_state["rewards"][:, run_index, robot_index].T.ravel()
        assert stored_rewards == pytest.approx(shaped_rewards + guidance, abs=1e-6)
    assert replay_state["endings"][-1].all()  # no transition leads from the bag into the twin


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("foraging learner.algorithm=ippo", "only off-policy learners"),
        ("foraging learner.actions=behaviours", "had learner.actions=primitives in it"),
        ("foraging learner.action_repeat=5", "had learner.action_repeat=1 in it"),
        ("foraging robots=2", "unknown robot 'robot1'"),
        ("foraging task.sectors=4", "observations"),
        ("pursuit learner.algorithm=dqn", "it is of foraging"),
    ],
)
def test_an_incompatible_bag_is_refused_before_training(recorded_run, arguments, expected_message):
    completed = run_command("train", *arguments.split(), f"from_bag={recorded_run}")
    assert completed.returncode == 2
    assert expected_message in completed.stderr
    assert os.listdir() == []


def test_a_bag_alone_gives_the_same_report_figures_as_its_run(recorded_run):
    shutil.copytree(recorded_run / "bag", "bare")
    assert run_command("report", "bare", "--export", "from_bag").returncode == 0
    assert run_command("report", recorded_run, "--export", "from_run").returncode == 0
    for suffix in ("heat-swift.png", "replay.gif", "learning.png"):
        expected_image = Path(f"from_run/1-run-{suffix}").read_bytes()
        assert Path(f"from_bag/1-bare-{suffix}").read_bytes() == expected_image


def test_the_heat_map_of_a_resumed_bag_counts_each_step_once(long_records):
    step_records = [record for record in long_records if get_step(record) != NO_STEP]
    run_id, _, _ = read_step_key(step_records[0])
    before_resume = [record for record in long_records if get_step(record) < (1, 500)]
    after_resume = [replace_fields(record, run=f"{run_id}.2") for record in step_records]
    resumed = load_run_groups([write_bag(before_resume + after_resume, "resumed")])[0].first_run
    complete = load_run_groups([write_bag(long_records, "complete")])[0].first_run
    assert complete.recording.heat_map.sum() == 2 * 3003
    assert np.array_equal(resumed.recording.heat_map, complete.recording.heat_map)
    assert resumed.episodes == complete.episodes
    assert resumed.dropped_note == ""
