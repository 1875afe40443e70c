"""Invariants of the robot tasks that must hold for any seed and any commands."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_core.loading.loader import load_experiment
from marl_core.referee.observation_builder import ObservationBuilder
from marl_core.referee.referee import Referee
from marl_sim.twin.world import Twin

ENV_COUNT = 16
STEP_COUNT = 150
STEPS_PER_COMMAND = 15


@pytest.mark.parametrize("name", ["foraging", "nest", "pursuit", "soccer"])
@settings(max_examples=8)
@given(st.integers(0, 2**32 - 1), st.integers(2, 8))
def test_the_invariants_hold_under_random_commands(name, seed, robot_count):
    experiment = load_experiment(name, [f"robots={robot_count}"])
    referee = Referee(experiment, np.full(ENV_COUNT, seed))
    observation_builder = ObservationBuilder(referee.task, experiment.task)
    arena, team_indices = referee.task.arena, referee.task.team_indices
    wall_normals, wall_offsets = arena.walls[:, :2], arena.walls[:, 2]
    generator = np.random.default_rng(seed)
    choices = np.zeros((ENV_COUNT, robot_count), int)
    expected_returns = np.zeros((ENV_COUNT, robot_count))
    twin = Twin(arena, ENV_COUNT)
    all_envs = np.ones(ENV_COUNT, bool)
    twin.set_poses(all_envs, referee.reset(all_envs, np.arange(ENV_COUNT)))
    for step in range(STEP_COUNT):
        if step % STEPS_PER_COMMAND == 0:
            commands = generator.uniform((-0.5, -2), (1, 2), (ENV_COUNT, robot_count, 2))
        bodies = twin.true_state.copy()
        timestep = referee.step(twin.true_state, choices)
        observation_builder.build(twin.true_state, timestep.features)
        assert (twin.true_state == bodies).all()  # the referee moves nothing
        assert np.isfinite(timestep.features).all()
        assert np.isfinite(timestep.guidance).all()

        # [envs, bodies, walls]: how far each centre is beyond each wall, in m.
        overshoot = bodies[..., :2] @ wall_normals.T - wall_offsets
        assert overshoot.max() < 0
        assert (overshoot[:, :robot_count] + arena.robot_radii[:robot_count, None]).max() < 0.01

        if name == "soccer":  # zero-sum: a goal gives the two teams opposite rewards
            team_signs = np.where(team_indices == 0, 1, -1)
            assert not np.ptp(timestep.reward * team_signs, axis=1).any()
        else:
            assert (timestep.reward[:, team_indices == 0] >= 0).all()
        assert (timestep.reward == timestep.reward.round()).all()
        expected_returns += timestep.reward
        assert (referee.returns == expected_returns).all()

        twin.step(commands)
        twin.set_poses(timestep.restart | timestep.terminated, referee.poses)
