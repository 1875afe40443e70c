"""The inputs of feature encoders, and the rows that they activate."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marl_core.encoders.encoder import FeatureEncoder
from marl_core.encoders.kernels import SparseFeatures
from marl_core.encoders.layout import build_layout
from marl_core.encoders.prototypes import fit_codebook
from marl_core.encoders.saturation import get_saturation_level
from marl_core.env.agent_features import HEADROOM_SCALE
from marl_core.loading.loader import load_experiment
from marl_core.settings.encoder import FeatureSettings
from marl_core.tasks.registry import get_task_spec
from support.scenes import PosedReferee

SOCCER = get_task_spec(load_experiment("soccer"))


def encode(samples, kind="bins", task_spec=SOCCER, **settings):
    """Encode each mapping of feature names to values. The result has no model axis."""
    layout = build_layout(FeatureSettings(**settings), task_spec, task_spec.get_role(0), kind=kind)
    observations = np.zeros((1, len(samples), task_spec.observation.size), np.float32)
    for observation, sample in zip(observations[0], samples, strict=True):
        for name, value in sample.items():
            observation[task_spec.observation.get_index(name)] = value
    encoder = FeatureEncoder(layout, [(0, 0)])
    features = encoder.allocate_features(1, len(samples))
    slots = np.arange(len(samples))[None]
    encoder.encode(observations, np.ones(slots.shape, np.int8), slots, features)
    assert features.rows.min() >= 0
    assert features.rows.max() < layout.row_count
    return SparseFeatures(features.coordinates[0], features.rows[0], features.weights[0])


def test_distances_bearings_and_comparisons_are_derived_from_the_observation():
    scene = PosedReferee("soccer", "robots=2")
    scene.judge((0, 0, 0), (0.3, 0.4, 0), (0.3, 0, 0))
    quantities = ("ball.distance", "rival0.bearing", "rival0.to_ball", "mate0.distance")
    comparisons = ("ball.distance < rival0.to_ball", "ball.x > 0.31", "own.x<ball.x")
    inputs = {name: [0, 2] for name in quantities} | dict.fromkeys(comparisons)
    features = encode([scene.get_features(0)], task_spec=scene.referee.task.spec, inputs=inputs)
    coordinates = features.coordinates[0]
    # There is no teammate, so its distance is clipped to the last edge.
    assert 2 * coordinates[:4] == pytest.approx([0.3, math.atan2(4, 3), 0.4, 2])
    assert coordinates[4:7].astype(int).tolist() == [1, 0, 1]


def test_values_beyond_the_edges_fall_into_the_outer_bins():
    samples = [{"ball.x": x, "ball.y": y} for x, y in ((-9, -9), (0.1, -1), (0.6, 0.1), (9, 9))]
    features = encode(samples, inputs={"ball.x": [0, 0.5, 1], "ball.y": 2})
    assert features.rows.ravel().tolist() == [0, 0, 3, 3]


@given(
    st.lists(st.floats(width=32), min_size=2, max_size=2),
    st.sampled_from(["bins", "tiles", "fuzzy", "kanerva"]),
)
def test_any_observation_gives_valid_rows_with_weights_that_sum_to_one(values, kind):
    inputs = ["ball.x", "ball.y"]
    weights = encode([dict(zip(inputs, values, strict=True))], kind, inputs=inputs).weights
    assert weights.sum() == pytest.approx(1)
    assert weights.min() >= 0


def test_fuzzy_sets_cross_at_one_half_and_interpolate_linearly():
    positions = np.linspace(0.5, 2.5, 9)
    features = encode([{"ball.x": x} for x in positions], "fuzzy", inputs={"ball.x": [0, 1, 2, 3]})
    assert (features.weights * (features.rows + 0.5)).sum(1) == pytest.approx(positions)
    assert features.weights[2].tolist() == [0.5, 0.5]


def test_only_nearby_observations_share_tiles_and_prototypes():
    samples = [{"ball.x": x} for x in (0.01, 0.51, 5)]
    inputs = {"ball.x": list(range(9))}
    reference_tiles, near_tiles, far_tiles = map(set, encode(samples, "tiles", inputs=inputs).rows)
    assert len(reference_tiles & near_tiles) == 4
    assert not reference_tiles & far_tiles
    prototype_rows = encode(samples[1:], "kanerva", inputs=inputs, nearest=2).rows
    assert prototype_rows.tolist() == [[0, 1], [4, 5]]


def test_a_codebook_of_uniform_samples_is_evenly_spaced():
    samples = np.linspace(0, 1, 4000)[:, None]
    codebook = np.sort(fit_codebook(samples, 4, np.random.default_rng(0)).ravel())
    assert codebook == pytest.approx([1 / 8, 3 / 8, 5 / 8, 7 / 8], abs=0.015)
    assert ((samples - codebook) ** 2).min(1).mean() == pytest.approx(1 / (12 * 16), rel=0.02)


@pytest.mark.parametrize(
    ("headroom", "expected_level"), [(5, 0), (1.1, 0), (1, 1), (0.1, 1), (0, 2), (-3, 2)]
)
def test_the_saturation_level_rises_at_one_unit_of_headroom_and_at_none(headroom, expected_level):
    observation = np.float32([headroom / (abs(headroom) + HEADROOM_SCALE)])
    assert get_saturation_level(observation, 0) == expected_level


def count_foraging_rows(*overrides):
    experiment = load_experiment("q", ["task.size=4", *overrides])
    settings = experiment.learner.features
    return build_layout(settings, get_task_spec(experiment), "forager", kind="bins").row_count


def test_the_row_count_depends_on_awareness_and_not_on_the_team_size():
    row_count = count_foraging_rows("robots=2")
    assert count_foraging_rows("robots=16") == row_count
    assert 2 * count_foraging_rows("learner.features.awareness=0") == row_count
    assert count_foraging_rows("learner.features.awareness=3") == 4 * row_count
