"""marl experiments as PettingZoo environments, in Gazebo."""

import pytest

from support.external_envs import check_pettingzoo_conformance, check_unseeded_copies_differ

pytestmark = pytest.mark.gazebo


@pytest.mark.parametrize("name", ["foraging", "pursuit", "soccer"])
@pytest.mark.filterwarnings("error::UserWarning:pettingzoo")
def test_the_env_conforms_to_pettingzoo(name):
    check_pettingzoo_conformance(name, "gazebo")


def test_unseeded_copies_play_different_training_episodes():
    check_unseeded_copies_differ("gazebo")
