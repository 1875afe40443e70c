"""Learning curves of given episode logs, against values that are computed by hand."""

import pytest

from marl.report.learning_curves import TEAM_TOTAL, compute_learning_curves
from marl.report.run_groups import load_run_groups
from support.logged_runs import get_team_curve, write_logged_run


def write_training(name, lengths_and_returns, *overrides):
    episodes = [(length, [reward, 0.0]) for length, reward in lengths_and_returns]
    return write_logged_run(name, "train", episodes, *overrides)


def test_parallel_episodes_are_averaged_at_their_final_step():
    # Env 0 ends episodes at iterations 10 and 15, and env 1 at 5 and 15.
    directory = write_training("run", [(9, 1.0), (4, 2.0), (4, 3.0), (9, 5.0)], "train.envs=2")
    assert get_team_curve(directory) == {10: 2.0, 20: 1.0, 30: 4.0}


def test_no_seed_is_extrapolated_to_before_its_first_measurement():
    early = write_training("seed0", [(9, 0.0), (9, 2.0), (9, 4.0)], "train.envs=1", "seed=0")
    late = write_training("seed1", [(19, 8.0), (19, 8.0)], "train.envs=1", "seed=1")
    assert get_team_curve(early, late) == {20: 5.0, 30: 6.0}


def test_seeds_are_pooled_into_a_confidence_band():
    seed_runs = [
        write_logged_run(f"s{seed}", "team", [(10, [seed, 1]), (10, [2, 1])], f"seed={seed}")
        for seed in (1, 2, 3)
    ]
    repeated_seed = write_logged_run("again", "team", [], "seed=1")
    other_settings = write_logged_run("tau", "team", [], "shaping.tau=1")
    groups = load_run_groups([*seed_runs, repeated_seed, other_settings])
    assert [group.name for group in groups] == ["s1 and 2 more", "again", "tau"]
    intervals = {
        (row["robot"], row["steps"]): (row["low"], row["mean"], row["high"])
        for row in compute_learning_curves(groups[0])
    }
    margin = 4.3027 / 3**0.5  # Student's t for two degrees of freedom, and a deviation of 1
    assert intervals["swift", 10] == pytest.approx((2 - margin, 2, 2 + margin), abs=1e-3)
    assert intervals[TEAM_TOTAL, 20] == (3, 3, 3)
