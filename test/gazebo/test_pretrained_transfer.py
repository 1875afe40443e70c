"""The pretrained teams must score in Gazebo as they do on the twin, where they were trained.

In docs/results.md the two worlds agree to within 5%, over up to 200 episodes. These tests play
fewer, so their bounds add the sampling error of that smaller number.
"""

import math

import numpy as np
import pytest

from marl.training.evaluation import evaluate_experiment
from marl_core.agents.default_policies import load_experiment_for_execution
from marl_core.metrics.episode_csv import read_episodes
from support.scores import get_score

pytestmark = pytest.mark.gazebo

MAX_RELATIVE_GAP = 0.05
MAX_STANDARD_ERRORS = 2
TWIN_EPISODE_COUNT = 128


def evaluate_pretrained(name, world, episode_count, output_directory=None):
    overrides = [f"world={world}", f"episodes={episode_count}", "seed=1000"]
    experiment = load_experiment_for_execution(name, overrides, "eval")
    return evaluate_experiment(experiment, output_directory)


@pytest.mark.parametrize("name", ["foraging", "nest"])
def test_foragers_collect_as_much_in_gazebo(name):
    # The supply of food depends on the seed alone, so the same episodes can be compared directly.
    episode_count = 4
    gazebo = evaluate_pretrained(name, "gazebo", episode_count)
    twin = evaluate_pretrained(name, "twin", episode_count)
    assert gazebo["total"] == pytest.approx(twin["total"], rel=MAX_RELATIVE_GAP)
    assert gazebo["entropy"] == pytest.approx(twin["entropy"], abs=0.1)
    assert gazebo["stalled_share"] == 0


@pytest.mark.parametrize(
    ("name", "episode_count"), [("pursuit", 24), ("keepaway", 12), ("soccer", 32)]
)
def test_teams_with_opponents_score_as_much_in_gazebo(name, episode_count, tmp_path):
    # Contacts make these episodes diverge between the worlds, so they are independent samples.
    twin = evaluate_pretrained(name, "twin", TWIN_EPISODE_COUNT, tmp_path)
    episodes = read_episodes(tmp_path, list(twin["returns"]), list(twin["wins"] or ()))
    if twin["wins"]:
        twin_scores = [episode.winner == "blue" for episode in episodes]
    else:
        twin_scores = [sum(episode.returns) for episode in episodes]
    assert np.mean(twin_scores) == pytest.approx(get_score(twin), rel=1e-3)
    standard_error = np.std(twin_scores) * math.sqrt(1 / episode_count + 1 / TWIN_EPISODE_COUNT)
    tolerance = MAX_RELATIVE_GAP * get_score(twin) + MAX_STANDARD_ERRORS * standard_error

    gazebo = evaluate_pretrained(name, "gazebo", episode_count)
    assert get_score(gazebo) == pytest.approx(get_score(twin), abs=tolerance)
