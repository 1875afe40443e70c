"""The tasks scale to robots that are larger than the default."""

import pytest

from support.experiments import evaluate_on_twin


@pytest.mark.parametrize("name", ["foraging", "pursuit", "soccer"])
@pytest.mark.parametrize("profile", ["waffle", "turtlebot4"])
def test_scripted_robots_with_a_large_profile_still_score(name, profile):
    overrides = (f"profile={profile}", "policy=scripted", "episodes=30", "task.episode_steps=2000")
    result = evaluate_on_twin(name, *overrides)
    if result["wins"]:
        assert sum(result["wins"].values()) >= 15
    else:
        assert result["total"] >= 2
