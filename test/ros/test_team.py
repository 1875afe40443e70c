"""What whole teams of nodes compute, and how their nodes discover each other."""

import csv
import os
import signal
import socket
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pytest

from marl_core.storage.checkpoint import get_checkpoint_path, load_checkpoint
from marl_core.storage.run_directory import read_summary
from marl_nodes.ros.discovery import reserve_free_domain
from support.commands import SHORT_RUN, run_marl_json, start_team, wait_for_result
from support.in_process import run_json
from support.nodes import FORAGING_NODES, FROZEN_TWIN, start_node
from support.processes import start_process

COMPARED_KEYS = ("trajectory_sha256", "returns", "episodes", "steps", "stalled_share", "wins")
RANDOM_TEAM = (*FROZEN_TWIN, *SHORT_RUN, "seed=3", "policy=random")


def run_team(*arguments):
    return run_marl_json("team", *arguments, "report=false")


def evaluate_offline(*arguments):
    return run_json("eval", *arguments, "report=false")


def assert_same_results(team_result, offline_result):
    for key in COMPARED_KEYS:
        assert team_result[key] == offline_result[key], key


@pytest.fixture(scope="module")
def random_team(tmp_path_factory):
    """The result and the pids of an unrecorded run that inherited unusable discovery settings."""
    # With these the nodes could not find each other: discovery is off, and no server is running.
    environment = {
        "ROS_DISCOVERY_SERVER": "127.0.0.1:11811",
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "OFF",
        "ROS_DOMAIN_ID": "",
    }
    directory = tmp_path_factory.mktemp("random_team") / "run"
    overrides = (*RANDOM_TEAM, "record=false", "start_timeout=60")
    with start_team(directory, *overrides, **environment) as (process, pids):
        return wait_for_result(process), pids


def test_inherited_discovery_settings_are_ignored(random_team):
    result, _ = random_team
    assert result["episodes"] == 2


def test_record_false_starts_no_recorder(random_team):
    result, pids = random_team
    assert result["bag"] is None
    assert "/recorder" not in pids
    assert not Path(result["run"], "bag").exists()
    assert Path(result["run"], "report.html").exists()


def test_nodes_with_random_policies_agree_with_offline_evaluation(random_team):
    result, _ = random_team
    assert_same_results(result, evaluate_offline("foraging", *RANDOM_TEAM))


@pytest.mark.parametrize("policy", ["pretrained", "scripted"])
def test_nodes_agree_with_offline_evaluation(policy):
    arguments = ("foraging", *FROZEN_TWIN, *SHORT_RUN, "seed=3", f"policy={policy}")
    assert_same_results(run_team(*arguments), evaluate_offline(*arguments))


@pytest.mark.parametrize(
    "task_arguments",
    [
        "soccer task.goals=3 task.stuck_steps=40 task.episode_steps=500",
        "pursuit learner.team_reward=true",
        "keepaway task.episode_steps=300",
    ],
)
def test_nodes_agree_with_offline_evaluation_through_goals_captures_and_restarts(task_arguments):
    arguments = (*task_arguments.split(), *FROZEN_TWIN, "episodes=3")
    result = run_team(*arguments, "--out", "run")
    first_return_key = f"return.{next(iter(result['returns']))}"
    with open("run/episodes.csv") as file:  # over the whole run, goals for and against may cancel
        assert any(float(row[first_return_key]) for row in csv.DictReader(file))
    assert_same_results(result, evaluate_offline(*arguments))
    assert run_json("bag", "verify", "run")["checked"] == result["steps"] + 3


def test_robots_in_one_team_can_learn_with_different_algorithms():
    swift = ("robots.swift.learner.algorithm=ippo", "robots.swift.learner.actions=continuous")
    run_team("foraging", "world=twin", "policy=untrained", "episodes=2", *swift, "--out", "run")
    for robot_name, algorithm in (("swift", "ippo"), ("steady", "dqn")):
        metadata, parameters = load_checkpoint(get_checkpoint_path(Path("run"), robot_name))
        assert metadata.learner.algorithm == algorithm
        assert parameters["actor.0.bias"].any()  # it is initialized to zero


def suspend_repeatedly(pid, launcher):
    """Until `launcher` exits. The longest pause causes retransmissions."""
    with suppress(ProcessLookupError):  # the node exits before its launcher
        while launcher.poll() is None:
            for pause_s in (0.01, 0.05, 0.6):
                os.kill(pid, signal.SIGSTOP)
                time.sleep(pause_s)
                os.kill(pid, signal.SIGCONT)
                time.sleep(0.2)


@pytest.mark.gazebo
@pytest.mark.parametrize("override", ["learn=false", "learner.warmup=50"])
def test_one_seed_gives_one_trajectory_under_load_and_with_a_slow_learner(override):
    overrides = (*SHORT_RUN, override)
    expected_hash = run_team("foraging", *overrides)["trajectory_sha256"]
    with ExitStack() as stack:
        process, pids = stack.enter_context(start_team("slow", *overrides, "report=false"))
        for _ in range(2):  # the nodes have just been forked, and have yet to discover each other
            stack.enter_context(start_process([sys.executable, "-c", "while True: pass"]))
        suspend_repeatedly(pids["/steady/learner"], process)
        assert wait_for_result(process)["trajectory_sha256"] == expected_hash
    assert run_team("foraging", *overrides, "seed=1")["trajectory_sha256"] != expected_hash


def test_an_untrained_team_improves_online():
    run_team("foraging", "world=twin", "policy=untrained", "--out", "online")
    with open("online/episodes.csv") as file:
        totals = [
            float(row["return.swift"]) + float(row["return.steady"]) for row in csv.DictReader(file)
        ]
    assert np.mean(totals[-5:]) > np.mean(totals[:2]) + 4
    learned_total = evaluate_offline("foraging", "world=twin", "policy=online")["total"]
    assert learned_total > 3 * evaluate_offline("foraging", "world=twin", "policy=random")["total"]


def test_two_concurrent_teams_do_not_interfere():
    overrides = (*FROZEN_TWIN, "episodes=4")
    with (
        start_team("first", *overrides, "seed=0", "report=false") as (first_process, _),
        start_team("second", *overrides, "seed=1", "report=false") as (second_process, _),
    ):
        results = [wait_for_result(first_process), wait_for_result(second_process)]
    for seed, result in enumerate(results):
        assert_same_results(result, evaluate_offline("foraging", *overrides, f"seed={seed}"))


def test_a_large_team_is_discovered_beyond_the_default_participant_range(monkeypatch):
    domain = reserve_free_domain()
    monkeypatch.setenv("ROS_DOMAIN_ID", str(domain))
    overrides = ("robots=14", "world=twin", "policy=random", "episodes=1", "task.episode_steps=20")
    with ExitStack() as stack:
        for participant_index in range(32):  # as if 32 processes had started before the team's
            occupant = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            occupant.bind(("127.0.0.1", 7410 + 250 * domain + 2 * participant_index))
        assert run_team("foraging", *overrides, "start_timeout=90")["steps"] == 20


@pytest.mark.parametrize("order", [(0, 1, 2, 3, 4), (4, 3, 2, 1, 0), (2, 0, 4, 3, 1)], ids=str)
def test_nodes_can_be_started_in_any_order(order):
    overrides = (*FROZEN_TWIN, *SHORT_RUN)
    domain = reserve_free_domain()
    with ExitStack() as stack:
        processes = []
        for node_index in order:
            if processes:
                time.sleep(1)
            executable, relative_namespace = FORAGING_NODES[node_index]
            namespace = f"/lab{relative_namespace}".rstrip("/")
            node = start_node(executable, domain, *overrides, namespace=namespace)
            processes.append(stack.enter_context(node))
        for process in processes:
            wait_for_result(process)
    (run_directory,) = Path("runs").iterdir()
    assert get_checkpoint_path(run_directory, "steady").exists()
    assert_same_results(read_summary(run_directory), evaluate_offline("foraging", *overrides))
