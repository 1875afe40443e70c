"""Short trainings of every tabular learner: checkpoints, resuming, shaping and errors."""

import os
from pathlib import Path

import pytest

from marl.training import multi_seed
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.errors import UserError
from marl_core.learners.tabular.table_spec import POLICY_TABLE, Q_TABLE, TRANSITION_COUNT_TABLE
from marl_core.loading.loader import load_experiment
from marl_core.storage.checkpoint import load_checkpoint
from support.algorithms import TABULAR_ALGORITHMS
from support.in_process import run_command, run_json
from support.tabular import (
    ROBOT_EXPERIMENTS,
    SHORT_WARM_UP_SETTINGS,
    read_checkpoint_bytes,
    train_and_evaluate,
    train_run,
)

# These use the rewards of all robots, and so do not support diminishing reward.
JOINT_REWARD_ALGORITHMS = ("nash_q", "correlated_q", "exorl", "fictitious_play", "coordination_vi")
INTERRUPTIONS = (3, 98, 250)


def get_epsilon_overrides(algorithm, epsilon):
    """`classifier` uses Boltzmann exploration, which has no epsilon."""
    return [] if algorithm == "classifier" else [f"learner.epsilon={epsilon}"]


@pytest.mark.parametrize("algorithm", TABULAR_ALGORITHMS)
def test_in_a_game_a_seed_gives_the_same_tables_alone_batched_and_resumed(algorithm):
    arguments = [
        "chain_world",
        f"learner.algorithm={algorithm}",
        "train.steps=500",
        "task.episode_steps=100",
        *get_epsilon_overrides(algorithm, 0.3),
    ]
    assert train_run("single", *arguments, "seed=1")["steps"] == 500
    train_run("resumed", *arguments, "runs=2", interruptions=INTERRUPTIONS)
    assert read_checkpoint_bytes("resumed/seed_1") == read_checkpoint_bytes("single")

    assert train_run("continued", *arguments, f"policy={Path('single').absolute()}")["exact"]
    _, parameters = load_checkpoint(Path("continued/checkpoints/first.safetensors"))
    assert parameters[TRANSITION_COUNT_TABLE] == 1000


@pytest.mark.parametrize("experiment", ROBOT_EXPERIMENTS)
def test_on_robots_a_seed_gives_the_same_tables_alone_batched_and_resumed(experiment):
    name, *overrides = experiment.split()
    overrides += ["train.steps=900", "train.envs=3", "task.episode_steps=95"]
    if name not in JOINT_REWARD_ALGORITHMS:
        overrides.append("shaping.function=step")
    for key, value in SHORT_WARM_UP_SETTINGS.get(name, {}).items():
        overrides.append(f"learner.{key}={value}")
    if name == "minimax_dqn":  # a network's rounding depends on the number of runs in the batch
        train_run("batched", name, *overrides, "runs=2")
        expected = read_checkpoint_bytes("batched/seed_1")
    else:
        train_run("single", name, *overrides, "seed=1")
        expected = read_checkpoint_bytes("single")
    train_run("resumed", name, *overrides, "runs=2", interruptions=INTERRUPTIONS)
    assert read_checkpoint_bytes("resumed/seed_1") == expected


def test_the_report_of_a_matrix_game_plots_the_policy_history():
    arguments = ("matching_pennies", "learner.algorithm=wolf_phc", "train.steps=3000")
    page = Path(run_json("train", *arguments, "--out", "run")["report"]).read_text()
    for text in ("exploitability", "Both policies", "row plays heads"):
        assert text in page
    assert run_command("report", "run", "--export", "figures").returncode == 0
    assert len(list(Path("figures").glob("*-policy-*.png"))) == 3


def test_a_challenger_trains_against_a_frozen_opponent():
    train_run("first", "fixed_opponent", "train.steps=500")
    overrides = (
        f"robots.row.policy={Path('first').absolute()}",
        "robots.row.frozen=true",
        "robots.column.learner.algorithm=q",
        "robots.column.learner.epsilon=0.2",
        "train.steps=500",
        "report=false",
    )
    completed = run_command("train", "fixed_opponent", *overrides, "--out", "second")
    assert "exact regret of column" in completed.stdout  # although no training episode ended
    assert read_checkpoint_bytes("second")[1] == read_checkpoint_bytes("first")[1]
    assert run_json("eval", "second", "report=false")["returns"]["column"] == 1000


def load_diminishing_bandit(algorithm):
    """Load a game in which action 0 pays 1, which counts as -1 for two steps after a reward.

    The optimal policy takes the reward at every third step, for a return of 334 in 1000 steps.
    """
    overrides = [
        "task.payoffs=[[1],[0]]",
        "robots.column.policy=random",
        "train.steps=3000",
        f"learner.algorithm={algorithm}",
        *get_epsilon_overrides(algorithm, 0.5),
        "shaping.function=negative_step",
        "shaping.window=2",
        "shaping.tau=1",
    ]
    return load_experiment("chicken", overrides)


@pytest.mark.parametrize("algorithm", JOINT_REWARD_ALGORITHMS)
def test_learners_of_joint_rewards_refuse_diminishing_reward(algorithm):
    with pytest.raises(UserError, match="does not support diminishing reward"):
        resolve_policies(load_diminishing_bandit(algorithm), "train")


@pytest.mark.parametrize(
    "algorithm",
    [
        name
        for name in TABULAR_ALGORITHMS
        if name not in (*JOINT_REWARD_ALGORITHMS, "distributed_q")
    ],
)
def test_with_diminishing_reward_a_learner_takes_only_the_unpenalised_rewards(algorithm):
    experiment = load_diminishing_bandit(algorithm)
    returns = multi_seed.evaluate_returns(experiment, multi_seed.train_seeds(experiment, [0]))
    assert 320 < returns[0, 0] < 400


def test_distributed_q_takes_the_reward_and_ignores_the_penalty():
    experiment = load_diminishing_bandit("distributed_q")
    runner = multi_seed.train_seeds(experiment, [0])
    # The rows are the saturation levels. With tau = 1, level 0 never occurs.
    assert runner.get_parameters(0, 0)[Q_TABLE].tolist() == [[0, 0], [1, 0], [0, 0]]
    # It acts at random while penalised, which gives a reward in 4 of 7 steps. Chance gives 1 of 2.
    returns = multi_seed.evaluate_returns(experiment, runner)
    assert returns[0, 0] == pytest.approx(1000 * 4 / 7, abs=20)


def test_dqn_learns_a_matrix_game_and_has_no_exact_evaluation():
    overrides = ("learner.algorithm=dqn", "learner.n_step=1", "learner.gamma=0", "train.steps=3000")
    result = train_run("run", "fixed_opponent", *overrides)
    assert result["returns"]["row"] > 500
    assert result["exact"] is None


def test_a_policy_transfers_to_a_larger_team_unless_it_has_joint_actions():
    train_run("fuzzy_run", "fuzzy_q", "train.steps=1e5")
    fuzzy_policy = "policy=fuzzy_run/checkpoints/swift.safetensors"
    larger_team = ("robots=3", "world=twin", "episodes=5", "report=false")
    assert run_json("eval", "fuzzy_q", *larger_team, fuzzy_policy)["total"] > 10
    other_encoding = [fuzzy_policy, "learner.algorithm=fuzzy_q", "learner.features=tiles"]
    with pytest.raises(UserError, match="features is"):
        resolve_policies(load_experiment("q", other_encoding), "train")

    train_run("foe_run", "foe_q", "train.steps=640")
    with pytest.raises(UserError, match="robot at index 0 of `robots`, not at index 1"):
        train_and_evaluate("foe_q", "policy=foe_run/checkpoints/swift.safetensors", "train.steps=1")


def test_learner_behaviours_restricts_a_learner_and_not_the_script():
    def evaluate_untrained(*overrides):
        return train_and_evaluate("q", "task.nest=false", "train.steps=1", *overrides).sum()

    assert evaluate_untrained("learner.behaviours=[Nearest_food]") > 12
    assert evaluate_untrained("learner.behaviours=[wait]") < 2
    assert evaluate_untrained("learner.behaviours=[wait]", "policy=scripted") > 12


def test_only_a_robot_with_diminishing_reward_has_rows_for_each_saturation_level():
    train_run("run", "q", "robots.steady.shaping.function=negative_step", "train.steps=640")
    steady, swift = read_checkpoint_bytes("run")
    assert len(steady[POLICY_TABLE]) == 3 * len(swift[POLICY_TABLE])


def test_a_short_vqql_run_fits_its_codebook_and_learns():
    assert train_and_evaluate("vqql", "train.steps=4e4", "learner.features.prototypes=16").sum() > 6


def test_a_run_directory_with_the_name_of_a_shipped_experiment_is_ambiguous():
    result = run_json("train", "q", "train.steps=640", "seed=5", "report=false", "--out", "q")
    assert result["steps"] == 640
    with pytest.raises(UserError, match=r"\./q for the run"):
        load_experiment("q")
    assert load_experiment("./q").seed == 5
    assert load_experiment("q.yaml").seed == 0
    assert run_command("report", "q").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("gathering learner.algorithm=q", "1.13e+23 states, which would take"),
        ("hunter_prey robots=4 task.size=15 learner.algorithm=q", "GB; use dqn or ippo"),
        ("foraging learner.algorithm=fictitious_play", "supports neither robot tasks"),
        ("hunter_prey learner.algorithm=jal", "needs simultaneous moves"),
        ("crossing learner.algorithm=exorl", "exactly two players, not 4"),
        ("chicken learner.algorithm=coordination_vi", "all players have the same reward"),
        ("grid_soccer learner.algorithm=bayesian", "16,000,000 transitions"),
        ("narrow_soccer learner.friends=[bleu]", "did you mean 'blue'"),
        ("matching_pennies task.game=climbing", "3 weights in learner.start"),
    ],
)
def test_an_incompatible_learner_is_refused_before_any_file_is_written(arguments, expected_message):
    completed = run_command("train", *arguments.split())
    assert completed.returncode == 2
    assert completed.stderr.count("\n") == 1
    assert expected_message in completed.stderr
    assert not os.listdir()
