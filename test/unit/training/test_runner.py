"""The runner, the trainer and their callbacks."""

import pytest

from marl.training.callbacks import Callback
from marl.training.experiment_runner import create_runner
from marl.training.trainer import Trainer
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.loading.loader import load_experiment
from marl_core.utils.state import flatten_state


class EventLog(Callback):
    def __init__(self):
        self.events = []

    def on_timestep(self, timestep):
        self.events.append(("timestep", timestep.step.item(0)))

    def on_step_end(self, ended_episodes):
        self.events.append(("end", [(index, result.episode) for index, result in ended_episodes]))


@pytest.fixture
def runner():
    """Two runs of two environments, with episodes of one step."""
    overrides = ["world=twin", "task.episode_steps=1", "policy=random", "robots.swift.policy=idle"]
    experiment = load_experiment("foraging", overrides)
    return create_runner(experiment, resolve_policies(experiment, "eval"), RolloutSpec((0, 1), 2))


def test_callbacks_receive_each_timestep_and_the_ended_episodes_by_run(runner):
    log = EventLog()
    Trainer(runner, total_iterations=2).train(callbacks=[log])
    runner.step()  # the callback is no longer attached
    assert log.events == [
        ("timestep", 0),
        ("end", []),
        ("timestep", 1),
        ("end", [(0, 0), (0, 1), (1, 0), (1, 1)]),
    ]
    assert runner.episode_counts.tolist() == [2, 2]


def test_training_stops_when_progress_returns_false_and_can_continue(runner):
    trainer = Trainer(runner, total_iterations=4)
    trainer.train(lambda fraction: fraction < 0.5)
    assert runner.iteration_count == 2
    fractions = []
    trainer.train_to_completion(fractions.append)
    assert fractions == [0.75, 1.0]


def test_the_state_of_an_agent_is_keyed_by_robot_name(runner):
    keys = [key.split(".") for key in flatten_state(runner)]
    assert {key[1] for key in keys if key[0] == "agents"} == {"swift", "steady"}
