"""Tabular learners as ROS 2 nodes, compared with training in one process."""

import csv
from pathlib import Path

import numpy as np
import pytest

from marl_core.bags.step_reader import StepReader
from marl_core.learners.registry import ALGORITHMS
from marl_core.learners.tabular.table_spec import POLICY_TABLE
from marl_core.loading.loader import load_experiment
from marl_core.storage.checkpoint import load_checkpoint
from support.commands import run_marl_json
from support.in_process import run_command, run_json
from support.tabular import SHORT_WARM_UP_SETTINGS, read_checkpoint_bytes, train_run


@pytest.mark.parametrize(
    ("game", "algorithms"),
    [
        ("crossing", "q sarsa wolf_phc classifier"),
        ("crossing", "phc distributed_q hysteretic_q jal"),
        ("crossing", "friend_q team_q foe_q bayesian"),
        ("grid_soccer", "minimax_q nash_q"),
        ("grid_game", "correlated_q correlated_q"),
        ("penalty", "exorl coordination_vi"),
    ],
)
def test_nodes_learn_the_same_tables_and_receive_only_declared_fields(game, algorithms):
    robot_names = load_experiment(game).robot_names
    algorithms_by_robot = dict(zip(robot_names, algorithms.split(), strict=True))
    arguments = [game, "task.episode_steps=100", "learner.epsilon=0.3", "seed=3", "report=false"]
    for robot_name, algorithm in algorithms_by_robot.items():
        arguments.append(f"robots.{robot_name}.learner.algorithm={algorithm}")
    team_result = run_marl_json("team", *arguments, "episodes=4", "--out", "team")
    training_result = train_run("training", *arguments, f"train.steps={team_result['steps']}")
    assert read_checkpoint_bytes("team") == read_checkpoint_bytes("training")
    assert team_result["exact"] == training_result["exact"]

    reader = StepReader(Path("team"))
    for step in reader.read_steps():
        for robot_name, algorithm in algorithms_by_robot.items():
            observation = reader.get_observation(step, robot_name)
            declared_fields = ALGORITHMS[algorithm].Settings.required_joint_fields
            for field in ("all_applied", "all_rewards"):
                expected_length = len(robot_names) if field in declared_fields else 0
                assert len(getattr(observation, field)) == expected_length
    assert run_json("bag", "verify", "team")["mismatches"] == 0


def test_the_bag_of_a_matrix_game_can_be_exported_and_learned_from():
    arguments = ("climbing", "task.episode_steps=200", "report=false")
    run_marl_json("team", *arguments, "episodes=2", "--out", "team")
    assert run_command("bag", "export", "team", "--out", "moves.csv").returncode == 0
    assert len(list(csv.DictReader(Path("moves.csv").read_text().splitlines()))) == 800

    train_run("offline", *arguments, "from_bag=team", "train.steps=1")
    _, online_tables = load_checkpoint(Path("team/checkpoints/row.safetensors"))
    _, offline_tables = load_checkpoint(Path("offline/checkpoints/row.safetensors"))
    # The one step of training after the bag changes the value of one of the three actions.
    assert np.isclose(online_tables[POLICY_TABLE], offline_tables[POLICY_TABLE]).sum() >= 2


def test_a_frozen_team_saves_all_the_tables_that_it_loaded():
    train_run("training", "chicken")
    overrides = ("learn=false", "episodes=2", "report=false")
    result = run_marl_json("team", "training", *overrides, "--out", "team")
    assert read_checkpoint_bytes("team") == read_checkpoint_bytes("training")
    assert list(result["returns"].values()) == pytest.approx([5250, 5250], rel=0.03)


@pytest.mark.gazebo
@pytest.mark.parametrize(
    ("algorithms", "compares_frozen_play"),
    [
        ("sarsa_lambda rq vqql lazy_q behaviour_q continuous_q", False),
        ("modular_q fuzzy_q fuzzy_actor_critic modular_fuzzy_q", False),
        ("minimax_fuzzy_q foe_q minimax_dqn", True),
    ],
)
def test_approximate_learners_update_their_tables_in_gazebo(algorithms, compares_frozen_play):
    robots = [
        {"name": name, "learner": {"algorithm": name, **SHORT_WARM_UP_SETTINGS.get(name, {})}}
        for name in algorithms.split()
    ]
    overrides = (f"robots={robots}", "task.episode_steps=100", "episodes=2", "report=false")
    run_marl_json("team", "q", *overrides, "record=false", "--out", "team")
    train_run("untrained", "q", *overrides, "train.steps=1")
    pairs = zip(read_checkpoint_bytes("team"), read_checkpoint_bytes("untrained"), strict=True)
    assert all(trained != untrained for trained, untrained in pairs)

    if compares_frozen_play:
        frozen = ("learn=false", "episodes=1", "world=twin", "report=false")
        team_hash = run_marl_json("team", "team", *frozen)["trajectory_sha256"]
        assert team_hash == run_json("eval", "team", *frozen)["trajectory_sha256"]
