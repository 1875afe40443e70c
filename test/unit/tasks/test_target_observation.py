"""The rewards of the `observation` experiment, in which robots keep moving targets in view."""

import numpy as np
import pytest

from support.scenes import PosedReferee


def test_each_target_in_view_is_rewarded_once():
    observer_poses = [(0, 0, 0), (0.5, 0, 0), (-1.5, -1.5, 0)]
    visible_target_poses = [(0.3, 0.3, 0), (0, -0.7, 0)]
    distant_target_poses = [(1.5, y, 0) for y in (-1.5, 1, 1.5)]
    scene = PosedReferee("observation")
    timestep = scene.judge(*observer_poses, *visible_target_poses, *distant_target_poses)
    assert timestep.reward[0] == pytest.approx([0.02, 0.02, 0, 0, 0, 0, 0, 0])
    assert not timestep.restart.any()
    assert np.isfinite(timestep.guidance).all()
