"""The reset controller drives robots to their start poses, on the twin."""

from typing import NamedTuple

import numpy as np
import pytest

from marl_core.hardware.reset.reset_controller import ResetController
from marl_core.loading.loader import load_experiment
from marl_core.referee.referee import Referee
from marl_core.tasks.registry import get_task_spec
from marl_sim.twin.world import Twin
from support.scenes import SINGLE_ENV_MASK

EDGE_MARGINS_M = np.full(2, 0.03)


class HomingResult(NamedTuple):
    controller: ResetController
    final_states: np.ndarray
    min_gap_m: float  # between any two robots or pillars, at any step


def run_homing(experiment, start_poses, goal_poses, is_ready=None, has_operator=False):
    """Step a reset until it finishes or asks for the ball. By default, all robots are ready."""
    arena = get_task_spec(experiment).arena
    robot_count = len(arena.robots)
    is_ready = np.ones(robot_count, bool) if is_ready is None else np.array(is_ready)
    edge_margins_m = np.full(robot_count, experiment.floor.margin)
    twin = Twin(arena, 1)
    twin.set_poses(SINGLE_ENV_MASK, np.array([start_poses], float))
    controller = ResetController(arena, experiment.floor, np.array(goal_poses, float), has_operator)
    radii = np.append(arena.robot_radii, arena.pillars[:, 2])
    min_gap_m = np.inf
    while not (controller.is_finished or controller.needs_ball_placement):
        controller.step(twin.measured_state[0], is_ready, edge_margins_m, ball_age_s=0.0)
        twin.step(controller.commands[None])
        centres = np.concatenate([twin.true_state[0, :robot_count, :2], arena.pillars[:, :2]])
        gaps = np.linalg.norm(centres[:, None] - centres, axis=2) - radii[:, None] - radii
        min_gap_m = min(min_gap_m, gaps[np.triu_indices(len(gaps), 1)].min())
    return HomingResult(controller, twin.true_state[0], min_gap_m)


@pytest.mark.parametrize(
    ("experiment_name", "overrides"),
    [("foraging", []), ("pursuit", []), ("soccer", []), ("foraging", ["robots=5", "task.size=2"])],
)
@pytest.mark.parametrize("seed", range(4))
def test_all_robots_reach_their_goals_without_contact(experiment_name, overrides, seed):
    experiment = load_experiment(experiment_name, overrides)
    robot_count = len(experiment.robots)
    referee = Referee(experiment, np.array([seed]))
    start_poses = referee.reset(SINGLE_ENV_MASK, np.array([0]))[0].copy()
    goal_poses = referee.reset(SINGLE_ENV_MASK, np.array([1]))[0].copy()
    start_poses[:robot_count] = start_poses[:robot_count][::-1]  # soccer teams must change ends
    result = run_homing(experiment, start_poses, goal_poses)
    errors = result.final_states[:robot_count, :3] - goal_poses[:robot_count]
    assert not result.controller.has_timed_out
    assert np.linalg.norm(errors[:, :2], axis=1).max() < 0.07
    assert np.cos(errors[:, 2]).min() > 0.99
    assert result.min_gap_m > 0


@pytest.mark.parametrize(
    ("start_poses", "goal_poses"),
    [
        pytest.param([(-0.5, 0, 0), (0.5, 0, 3.14)], [(0.5, 0, 0), (-0.5, 0, 0)], id="swap"),
        pytest.param(
            [(0.66, 0.66, 0.8), (0.84, 0.84, 0)], [(0.84, 0.84, 0), (0, 0, 0)], id="enclosed"
        ),
        pytest.param([(0, 0, 0), (0.212, 0, 3.14)], [(0.26, 0, 0), (0, 0, 0)], id="head-on"),
    ],
)
def test_robots_that_block_each_other_reach_their_goals(start_poses, goal_poses):
    result = run_homing(load_experiment("foraging"), start_poses, goal_poses)
    assert not result.controller.has_timed_out
    assert result.final_states[:, :2] == pytest.approx(np.array(goal_poses)[:, :2], abs=0.07)
    assert result.min_gap_m > 0


def test_path_avoids_a_robot_that_is_not_ready():
    result = run_homing(
        load_experiment("foraging"),
        start_poses=[(-0.6, 0, 0), (0, 0, 0)],
        goal_poses=[(0.6, 0, 0), (0, 0.6, 0)],
        is_ready=[True, False],
    )
    assert result.final_states[:, :2] == pytest.approx(np.array([(0.6, 0), (0, 0)]), abs=0.04)
    assert result.min_gap_m > 0


@pytest.mark.parametrize(
    ("ready_robot_goal_x", "step_count", "expected_finished"),
    [
        pytest.param(0, 15, False, id="before the timeout"),
        pytest.param(0, 30, True, id="after the timeout"),
        pytest.param(np.nan, 100, False, id="no other robot has a goal"),
    ],
)
def test_reset_waits_for_a_robot_that_is_not_ready(
    ready_robot_goal_x, step_count, expected_finished
):
    experiment = load_experiment("foraging")
    states = np.zeros((2, 6))
    states[1, 0] = 0.5
    goal_poses = np.array([(ready_robot_goal_x, 0, 0), (-0.5, 0, 0)])
    arena = get_task_spec(experiment).arena
    controller = ResetController(arena, experiment.floor, goal_poses, has_operator=False)
    for _ in range(step_count):
        controller.step(states, np.array([True, False]), EDGE_MARGINS_M, ball_age_s=0.0)
    assert controller.is_finished == expected_finished


def test_operator_is_asked_to_place_the_ball_and_has_three_seconds_to_leave():
    robot_poses = [(-0.5, 0, 0), (0.5, 0, 3)]
    controller, states, _ = run_homing(
        load_experiment("soccer", ["robots=2"]),
        start_poses=[*robot_poses, (0.9, 0.5, 0)],
        goal_poses=[*robot_poses, (0, 0.1, 0)],
        has_operator=True,
    )
    assert controller.operator_instruction == "put the ball at x = 0.00 m, y = 0.10 m"
    states[-1, :2] = (0.03, 0.08)
    step_count = 0
    while not controller.is_finished:
        controller.step(states, np.ones(2, bool), EDGE_MARGINS_M, ball_age_s=0.0)
        assert not controller.commands.any()
        step_count += 1
    assert step_count >= 30
