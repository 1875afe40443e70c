"""A team of emulated robots that is stopped and resumed loses nothing that it has learned."""

import pytest

from support.resume_checks import check_team_resumes_learning


@pytest.mark.gazebo
def test_a_resumed_team_in_real_time_continues_learning():
    check_team_resumes_learning("emulated", episode_steps=25)
