"""The rules of Gathering and Hunter Prey."""

import numpy as np
import pytest

from marl_core.env.specs import GuidanceMode
from marl_core.env.timestep import TeamActions
from marl_core.loading.loader import load_experiment
from marl_sim.vector_env import VectorEnv


class TwoAgentGame:
    """One environment, whose moves a test gives by name."""

    def __init__(self, name, *overrides):
        self.env = VectorEnv.from_experiment(load_experiment(name, overrides), np.zeros(1, int))
        self._actions = TeamActions.allocate(env_count=1, robot_count=2)
        self.env.step(self._actions)

    def play_moves(self, *action_names):
        """Let the agent whose turn it is play each action. Return the last step's rewards."""
        for action_name in action_names:
            self._actions.choices[:] = self.env.task.move_names[0].index(action_name)
            self.env.step(self._actions)
        return self.env.timestep.reward[0].tolist()

    def get_guidance(self):
        return self.env.timestep.guidance[0].tolist()

    def get_feature(self, name):
        """Return a feature of the first agent's observation."""
        return self.env.timestep.features.item(0, 0, self.env.task.features.index(name))

    def get_prey_distance(self):
        return abs(self.get_feature("prey.down")) + abs(self.get_feature("prey.right"))


def test_agents_move_in_turn_and_blocked_moves_have_no_effect():
    game = TwoAgentGame("gathering")
    game.play_moves("left", "up", "left", "down")
    assert game.get_feature("agent1.1_0") == game.get_feature("agent2.3_3") == 1
    assert game.play_moves("left") == [0, 1]  # every apple has spawned by this step
    assert game.get_guidance() == [0, 0]
    game.play_moves("up", "right", "up", "left")
    assert game.get_feature("agent1.1_1") == game.get_feature("agent2.1_2") == 1


def test_under_text_rules_an_apple_respawns_five_rounds_after_it_is_collected():
    game = TwoAgentGame("gathering", "task.rules=text")
    assert game.play_moves("stay", "up", "left", "stay", "left") == [0, 1]
    game.play_moves("down", *["stay"] * 13)
    assert game.get_feature("apple.3_2") == 0
    game.play_moves("stay")
    assert game.get_feature("apple.3_2") == 1


@pytest.mark.parametrize("rules", ["code", "text"])
def test_guidance_follows_the_distance_to_the_prey(rules):
    game = TwoAgentGame("hunter_prey", f"task.rules={rules}", "seed=0")
    previous_distance = game.get_prey_distance()
    assert game.play_moves("down") == [0, 0]
    distance = game.get_prey_distance()
    if rules == "code":
        expected_guidance = 1 / distance - 1 / previous_distance
        expected_mode = GuidanceMode.DIRECT
    else:
        expected_guidance = 0.99 / (1 + distance) - 1 / (1 + previous_distance)
        expected_mode = GuidanceMode.DIMINISHED
    assert game.get_guidance() == pytest.approx([expected_guidance, 0])
    assert game.env.task.spec.guidance_mode is expected_mode
