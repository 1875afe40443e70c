"""Learning in real time: lost steps, and updates in a background thread."""

import threading

import numpy as np
import pytest

from marl_core.env.timestep import TimeStep
from marl_core.learners.timestep import AgentTimeStep
from support.agents import create_node_agent
from support.experiments import load_foraging

TIMEOUT_S = 60


class RealTimeRobot:
    """A foraging agent whose first feature is the step index."""

    def __init__(self, *overrides):
        self.agent = create_node_agent(load_foraging(*overrides), is_real_time=True)
        self._timestep = TimeStep.allocate(1, 1, self.agent.task_spec.observation.size)

    def step(self, step, reward=0.0):
        self._timestep.step[0] = step
        self._timestep.reward[0] = reward
        self._timestep.features[0, 0, 0] = step
        actions, _ = self.agent.act(self._timestep, np.zeros(1, int))
        self.agent.learn()
        return actions.copy()


@pytest.mark.parametrize("algorithm", ["dqn", "ippo"])
def test_robot_keeps_acting_while_an_update_is_blocked(algorithm):
    robot = RealTimeRobot(f"learner.algorithm={algorithm}")
    learner = robot.agent.learner
    update_started, release = threading.Event(), threading.Event()
    apply_gradients = learner.apply_gradients
    initial_bias = learner.get_parameters(0, 0)["actor.2.bias"]

    def apply_gradients_after_release(loss):
        update_started.set()
        assert release.wait(TIMEOUT_S)
        apply_gradients(loss)

    learner.apply_gradients = apply_gradients_after_release
    for step in range(1100):
        robot.step(step, reward=step % 7 == 0)
    assert update_started.wait(TIMEOUT_S)
    assert all(robot.step(step).shape == (1, 1) for step in range(1100, 2200))
    release.set()
    assert (learner.get_parameters(0, 0)["actor.2.bias"] != initial_bias).any()


@pytest.mark.parametrize("algorithm", ["dqn", "hysteretic_dqn", "minimax_dqn", "ippo"])
def test_acting_never_reads_partly_updated_weights(algorithm):
    overrides = ("learner.action_repeat=1", "learner.actions=primitives")
    learner = RealTimeRobot(f"learner.algorithm={algorithm}", *overrides).agent.learner
    learner.schedule.period_count = learner.schedule.total_periods  # minimal exploration
    timestep = AgentTimeStep.allocate(learner.spec)
    timestep.uniform_samples[:] = 0.5
    output_weights, output_bias = learner.policy.layers[-2:]
    output_weights[:] = 0
    partly_updated, release = threading.Event(), threading.Event()

    def prefer_action(index):
        output_bias[:] = 0
        # The outputs end with one for each action, or for each joint action of the two robots.
        output_bias[0, 0, output_bias.size % 9 :].reshape(9, -1)[index] = 100

    def update():
        prefer_action(2)
        partly_updated.set()
        assert release.wait(TIMEOUT_S)
        prefer_action(3)

    prefer_action(1)
    learner.schedule_update(update)
    assert partly_updated.wait(TIMEOUT_S)
    action_during_update = learner.policy.act(timestep).item()
    release.set()
    learner.get_parameters(0, 0)  # waits for the update
    assert (action_during_update, learner.policy.act(timestep).item()) == (1, 3)


def test_no_transition_spans_lost_steps():
    robot = RealTimeRobot("learner.n_step=3", "learner.warmup=1e6")
    for step in (*range(10), *range(20, 30)):
        if step == 20:
            robot.agent.skip_steps(range(10, 20))
        robot.step(step)
    batch = robot.agent.learner.buffer.sample()
    durations = batch.next_observations[..., 0] - batch.observations[..., 0]
    assert set(durations.ravel()) == {1, 2, 3}


@pytest.mark.parametrize("lost_steps", [range(8, 13), range(8, 40)])
def test_reward_window_advances_through_lost_steps(lost_steps):
    complete, lossy = (RealTimeRobot("shaping.window=10", "policy=idle") for _ in range(2))
    for step in range(60):
        reward = float(step % 2 == 1 and step not in lost_steps)
        complete.step(step, reward)
        if step == lost_steps.stop:
            lossy.agent.skip_steps(lost_steps)
        if step not in lost_steps:
            lossy.step(step, reward)
            assert (lossy.agent.timestep.observations == complete.agent.timestep.observations).all()


@pytest.mark.parametrize("algorithm", ["dqn", "ippo"])
def test_robot_with_action_repeat_can_join_between_decisions(algorithm):
    robot = RealTimeRobot(f"learner.algorithm={algorithm}", "learner.action_repeat=5")
    robot.agent.skip_steps(range(33))
    assert robot.step(33) == robot.step(34)
