"""The task, observation and action specs."""

import dataclasses
import math

import pytest

from marl_core.env.actions import PRIMITIVES, get_action_spec
from marl_core.env.specs import (
    RANGES_SLICE,
    ActionKind,
    FeatureKind,
    FeatureSpec,
    GuidanceMode,
    PointColumns,
    SliceKind,
)
from marl_core.loading.loader import load_experiment
from marl_core.sensors import egocentric
from marl_core.sensors.observation_layout import infer_observation_spec
from marl_core.tasks.registry import get_task_spec
from support.scenes import TWO_ROBOT_ARENA


def load_task_spec(name, *overrides):
    return get_task_spec(load_experiment(name, overrides))


@pytest.mark.parametrize(
    "name", ["foraging", "nest", "pursuit", "soccer", "keepaway", "hunter_grid", "chicken"]
)
def test_slices_have_unique_names_and_cover_every_column_once(name):
    observation = load_task_spec(name).observation
    columns = [index for group in observation.slices for index in range(group.start, group.stop)]
    assert columns == list(range(observation.size))
    assert len({group.name for group in observation.slices}) == len(observation.slices)


def test_features_have_kinds_units_and_bounds():
    observation = load_task_spec("soccer", "task.size=3").observation
    assert observation.get_feature("ball.y") == FeatureSpec(
        "ball.y", FeatureKind.POSITION_Y, "m", -1.0, 1.0
    )
    assert observation.get_feature("ball.vx").unit == "0.25 m/s"
    assert observation.get_feature("ball.seen").is_discrete
    pass_angle = load_task_spec("keepaway").observation.get_feature("K2-K1-T")
    assert (pass_angle.kind, pass_angle.low, pass_angle.high) == (FeatureKind.ANGLE, 0, math.pi)


def test_the_kernels_column_constants_match_the_spec():
    observation = load_task_spec("soccer").observation
    ego_columns = {
        "own.speed": egocentric.EGO_SPEED,
        "own.turn": egocentric.EGO_TURN_RATE,
        "own.x": egocentric.EGO_X,
        "own.y": egocentric.EGO_Y,
        "own.cos": egocentric.EGO_COS,
        "own.sin": egocentric.EGO_SIN,
    }
    assert {name: observation.get_index(name) for name in ego_columns} == ego_columns
    body_offsets = {
        "ball.seen": egocentric.VISIBLE,
        "ball.cos": egocentric.COS,
        "ball.sin": egocentric.SIN,
        "ball.distance": egocentric.DISTANCE,
        "ball.vx": egocentric.FORWARD_VELOCITY,
        "ball.vy": egocentric.LEFTWARD_VELOCITY,
    }
    ball_names = observation.names[observation.get_slice("ball").columns]
    assert {name: offset for offset, name in enumerate(ball_names)} == body_offsets


def test_the_range_slice_is_last_and_is_absent_without_sectors():
    observation = load_task_spec("foraging", "task.sectors=3").observation
    assert observation.names[observation.get_slice(RANGES_SLICE).columns] == observation.names[-3:]
    observation = load_task_spec("foraging", "task.sectors=0").observation
    assert observation.find_slice(RANGES_SLICE) is None
    with pytest.raises(KeyError, match="no slice 'ranges'"):
        observation.get_slice(RANGES_SLICE)


def test_a_spec_is_inferred_from_feature_names():
    names = ("beacon.cos", "beacon.sin", "beacon.distance", "battery", "dock.cos", "dock.sin")
    observation = infer_observation_spec((*names, "range0", "range1"), TWO_ROBOT_ARENA)
    assert [(group.name, group.kind) for group in observation.slices] == [
        ("beacon", SliceKind.POINT),
        ("battery", SliceKind.VALUES),
        ("dock", SliceKind.POINT),
        (RANGES_SLICE, SliceKind.RANGES),
    ]
    assert observation.points == {
        "beacon": PointColumns(visible=None, cos=0, sin=1, distance=2),
        "dock": PointColumns(visible=None, cos=4, sin=5, distance=None),
    }
    assert observation.get_feature("battery").kind is FeatureKind.SCALAR


@pytest.mark.parametrize("name", ["nest", "pursuit", "soccer"])
def test_inference_agrees_with_a_declared_layout(name):
    task_spec = load_task_spec(name)
    inferred = infer_observation_spec(task_spec.features, task_spec.arena)
    assert inferred.features == task_spec.observation.features
    assert inferred.points == task_spec.observation.points


def test_appending_a_slice_leaves_the_original_unchanged():
    observation = load_task_spec("foraging").observation
    extended = observation.append_slice("extra", [FeatureSpec("a", FeatureKind.FLAG, "", 0, 1)])
    assert extended.get_slice("extra").columns == slice(observation.size, observation.size + 1)
    assert extended.names == (*observation.names, "a")


@pytest.mark.parametrize(
    ("policy", "learner_actions", "expected_kind", "expected_names"),
    [
        ("untrained", "primitives", ActionKind.PRIMITIVES, tuple(PRIMITIVES)),
        ("untrained", "continuous", ActionKind.CONTINUOUS, ("v", "w")),
        ("untrained", "behaviours", ActionKind.BEHAVIOURS, ("wait", "flee", "roam")),
        ("scripted", "continuous", ActionKind.BEHAVIOURS, ("wait", "flee", "roam")),
        ("idle", "continuous", ActionKind.PRIMITIVES, tuple(PRIMITIVES)),
    ],
)
def test_the_policy_and_the_learner_select_the_action_space(
    policy, learner_actions, expected_kind, expected_names
):
    overrides = ["learner.algorithm=ippo", f"learner.actions={learner_actions}"]
    experiment = load_experiment("pursuit", overrides)
    action_spec = get_action_spec(get_task_spec(experiment), "prey", policy, experiment.learner)
    assert (action_spec.kind, action_spec.names) == (expected_kind, expected_names)


def test_a_behaviour_subset_applies_to_learners_but_not_to_scripts():
    overrides = ["learner.actions=behaviours", "learner.behaviours=[defend, shoot]"]
    task_spec = load_task_spec("soccer", "robots=2", *overrides)
    learner_names, script_names = task_spec.move_names
    assert learner_names == ("shoot", "defend")
    assert script_names == task_spec.behaviours["player"]
    assert task_spec.legal_actions.counts.tolist() == [[2, 10]]


def test_a_games_spec_has_moves_and_integer_features_but_no_behaviours():
    task_spec = load_task_spec("grid_soccer")
    assert not task_spec.has_physics
    assert task_spec.behaviour_library is None
    assert task_spec.markov_game is not None
    assert all(action_spec.kind is ActionKind.MOVES for action_spec in task_spec.actions)
    assert all(feature.is_discrete for feature in task_spec.observation.features)


def test_a_task_spec_is_frozen():
    task_spec = load_task_spec("foraging")
    assert task_spec.guidance_mode is GuidanceMode.POTENTIAL
    with pytest.raises(dataclasses.FrozenInstanceError):
        task_spec.max_episode_steps = 1
