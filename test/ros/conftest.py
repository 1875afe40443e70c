"""A recorded run that the bag tests share. They only read it."""

import pytest

from support.bags import get_step, read_records
from support.commands import run_marl_json


@pytest.fixture(scope="session")
def recorded_run(tmp_path_factory):
    """The directory of a foraging team's run of 12 episodes of 1,000 steps, with exploration."""
    directory = tmp_path_factory.mktemp("team") / "run"
    overrides = (
        "world=twin",
        "episodes=12",
        "shaping.function=none",
        "learner.epsilon=0.2",
        "learner.warmup=1e9",
        "report=false",
    )
    run_marl_json("team", "foraging", *overrides, "--out", directory, ROS_DOMAIN_ID="")
    return directory


@pytest.fixture(scope="session")
def all_records(recorded_run):
    return read_records(recorded_run)


@pytest.fixture(scope="session")
def short_records(all_records):
    """The records of the first episode, and of 100 steps of the second."""
    return [record for record in all_records if get_step(record) < (1, 100)]


@pytest.fixture(scope="session")
def long_records(all_records):
    """The records of three episodes, sorted by step."""
    return sorted((record for record in all_records if get_step(record) < (3, 0)), key=get_step)
