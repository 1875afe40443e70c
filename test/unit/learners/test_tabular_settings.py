"""The settings of tabular learners, and the errors for those that cannot work."""

import pytest

from marl.reproduce.studies import league
from marl_core.agents.default_policies import load_experiment_for_execution
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.errors import UserError
from marl_core.learners.registry import ALGORITHMS
from marl_core.loading.loader import load_experiment


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("q learner.features.inputs=[fod0.distance]", "did you mean 'food0.distance'"),
        ("q learner.features.inputs=[own.speed<]", "unknown input ''"),
        ("q learner.features.inputs={'own.speed':[1,0]}", "strictly increasing bin edges"),
        ("q learner.features.inputs=[range0<=1]", "the only operators are < and >"),
        ("q learner.features.inputs.food0.distance=3", "as in {ball.x: 4"),
        ("nest learner.behaviours=[wait]", "learner.actions=behaviours"),
        ("q learner.behaviours=[center]", "did you mean 'centre'"),
        ("duel robots.red.policy=self_play", "let both teams learn"),
        ("q learner.features.awareness=4", "at most 3"),
        ("q learner.features.groups=[[range0]]", "unknown input of a group"),
        ("keepaway_tiles learner.features.groups=together", "GB"),
        ("vqql learner.features.groups=each", "support more than one group"),
        ("phc learner.features=tiles", "one row for each state"),
        ("modular_q learner.features=fuzzy", "one row for each module"),
        ("lazy_q learner.features=tiles", "partitions the inputs itself"),
        ("fuzzy_q learner.until=[change]", "changes at every step"),
        ("jal learner.until=[reward]", "at the same steps as the other robots"),
        ("jal robots=8", "65,536; use fewer robots"),
        ("minimax_dqn robots=4", "at most 100 joint actions"),
        ("rq learner.r_actions=[{'do':[nearest]}]", "did you mean 'nearest_food'"),
        ("grid_game learner.features=tiles", "differ from state to state"),
        ("chicken learner.algorithm=continuous_q", "has only discrete moves"),
    ],
)
def test_incompatible_settings_are_refused_with_the_cause(arguments, expected_message):
    name, *overrides = arguments.split()
    with pytest.raises(UserError, match=expected_message):
        resolve_policies(load_experiment(name, overrides), "train")


@pytest.mark.parametrize("algorithm", ["fictitious_play", "coordination_vi"])
def test_planners_have_no_learning_rate_settings(algorithm):
    removed_keys = {"learning_rate", "schedule", "power", "decay", "half_life", "initial"}
    assert not removed_keys & ALGORITHMS[algorithm].Settings.model_fields.keys()


def test_feature_settings_merge_with_the_shorthand_and_with_a_robot_override():
    overrides = ["learner.features.levels=6", "robots.red.learner.features.awareness=0"]
    blue, red = load_experiment("duel", overrides).robots
    assert red.learner.features == blue.learner.features.replace(awareness=0)
    assert red.learner.features.kind == "fuzzy"
    assert red.learner.features.levels == 6


def test_a_tabular_learner_never_defaults_to_a_pretrained_network():
    assert load_experiment_for_execution("soccer", ["learner.algorithm=q"], "team").policy is None
    with pytest.raises(UserError, match="frozen and untrained"):
        load_experiment_for_execution("soccer", ["learner.algorithm=q"], "eval")


def test_the_league_has_every_learner_that_needs_no_model():
    assert set(league.LEARNERS) == set(ALGORITHMS) - {"fictitious_play", "coordination_vi"}
    is_entered = [league.load_entry(task, "nash_q") is not None for task in league.LEAGUE_TASKS]
    assert is_entered == [True, False, True]
