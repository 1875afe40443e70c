"""A sweep gives the same results after Ctrl-C, and on a Ray cluster that loses a node."""

import csv
import json
import os
import signal
from pathlib import Path

import psutil

from support.commands import MARL_COMMAND, run_marl_json, wait_for_result
from support.files import read_directory_contents
from support.in_process import run_command
from support.processes import is_process_alive, start_process, wait_until
from support.ray_cluster import RAY_ENVIRONMENT, is_training, kill_node, start_two_node_cluster

EXPERIMENT = ("foraging", "train.steps=6e4", "train.eval_episodes=4", "task.episode_steps=200")
GRID_OPTIONS = ("--vary=learner.algorithm=dqn,ippo", "--vary=shaping.tau=1,3", "--seeds=3")
SWEEP_COMMAND = (*MARL_COMMAND, "sweep", *EXPERIMENT, *GRID_OPTIONS, "--stack=3", "--json")
TRIAL_COUNT = 12


def read_finished_trials(sweep_directory):
    trial_directories = Path(sweep_directory).glob("variant_*/seed_*")
    return {directory: read_directory_contents(directory) for directory in trial_directories}


def read_checkpoints(directory):
    contents = read_directory_contents(directory)
    return {path: content for path, content in contents.items() if "checkpoints" in path.parts}


def interrupt_and_resume_local_sweep():
    with start_process([*SWEEP_COMMAND, "--workers=1", "--out=local"]) as process:
        wait_until(lambda: any(Path("local").glob("variant_*/seed_*")), 300)
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        assert wait_for_result(process, 130)["resumable"]
    wait_until(lambda: not any(is_process_alive(child.pid) for child in children))
    trials_before_resume = read_finished_trials("local")
    assert len(trials_before_resume) < TRIAL_COUNT

    result = run_marl_json("resume", "local")
    assert trials_before_resume.items() <= read_finished_trials("local").items()
    assert json.loads(Path("local/variant_1/seed_0/summary.json").read_text())["stack"] == 3
    return result


def run_cluster_sweep_and_kill_a_node():
    with start_two_node_cluster() as (address, worker_node):
        command = [*SWEEP_COMMAND, f"--address={address}", "--out=cluster"]
        with start_process(command, **RAY_ENVIRONMENT) as process:
            wait_until(lambda: is_training(worker_node))
            kill_node(worker_node)
            return wait_for_result(process)


def test_interrupting_and_losing_a_node_change_no_result():
    local_result = interrupt_and_resume_local_sweep()
    cluster_result = run_cluster_sweep_and_kill_a_node()
    assert (cluster_result["finished"], cluster_result["failed"]) == (TRIAL_COUNT, [])
    assert cluster_result["variants"] == local_result["variants"]
    assert read_checkpoints("cluster") == read_checkpoints("local")

    last_variant = ("learner.algorithm=ippo", "shaping.tau=3")
    training_result = run_marl_json(
        "train", *EXPERIMENT, *last_variant, "runs=3", "report=false", "--out=training"
    )
    assert read_checkpoints("training") == read_checkpoints("cluster/variant_4")
    with open("cluster/trials.csv") as file:
        rows = list(csv.DictReader(file))
    assert len({row["run"] for row in rows}) == len(rows) == TRIAL_COUNT
    samples = cluster_result["variants"][3]["reward"]["samples"]
    assert [float(row["reward"]) for row in rows[-3:]] == samples
    assert sorted(samples)[1] == training_result["total"]
    assert " ".join(last_variant) in Path(cluster_result["report"]).read_text()
    assert run_command("report", "cluster").returncode == 0
