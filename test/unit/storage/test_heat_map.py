"""The heat map of a trajectory recording, across a resume."""

from pathlib import Path

import numpy as np
import pytest

from marl_core.referee.referee import Referee
from marl_core.storage.trajectory_recording import TrajectoryRecorder
from support.experiments import load_foraging

EPISODE_COUNT = 3
TIMESTEPS_PER_EPISODE = 10
ROBOT_COUNT = 2


def record_episodes(referee, recorder, timestep_counts, first_episode=0):
    """Record episodes in which the robots stay at their initial poses."""
    for episode, timestep_count in enumerate(timestep_counts, first_episode):
        bodies = np.zeros((1, ROBOT_COUNT, 6))
        bodies[..., :3] = referee.reset(np.ones(1, bool), np.array([episode]))
        for _ in range(timestep_count):
            referee.step(bodies, np.zeros((1, ROBOT_COUNT), np.int64))
            recorder.record_step(bodies)


@pytest.mark.parametrize("resumed_episode", range(EPISODE_COUNT))
def test_the_heat_map_counts_each_step_once_after_a_resume(resumed_episode):
    experiment = load_foraging(f"task.episode_steps={TIMESTEPS_PER_EPISODE - 1}")
    referee = Referee(experiment, np.zeros(1, np.int64))
    uninterrupted = TrajectoryRecorder(referee, EPISODE_COUNT)
    record_episodes(referee, uninterrupted, [TIMESTEPS_PER_EPISODE] * EPISODE_COUNT)
    assert uninterrupted.heat_map.sum() == ROBOT_COUNT * EPISODE_COUNT * TIMESTEPS_PER_EPISODE

    interrupted = TrajectoryRecorder(referee, EPISODE_COUNT)
    record_episodes(referee, interrupted, [TIMESTEPS_PER_EPISODE, TIMESTEPS_PER_EPISODE, 4])
    interrupted.save(Path())

    resumed = TrajectoryRecorder(referee, EPISODE_COUNT)
    resumed.load(Path())
    resumed.discard_unfinished_episode()
    remaining_episodes = [TIMESTEPS_PER_EPISODE] * (EPISODE_COUNT - resumed_episode)
    record_episodes(referee, resumed, remaining_episodes, resumed_episode)
    assert np.array_equal(resumed.heat_map, uninterrupted.heat_map)
