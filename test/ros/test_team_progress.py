"""The progress that a team of nodes reports to its launcher."""

from marl.jobs.team import TeamJob
from marl_core.storage.progress_file import PROGRESS_FILE
from marl_core.storage.run_directory import create_run_directory


def test_progress_advances_within_one_episode():
    overrides = [
        "world=twin",
        "episodes=1",
        "task.episode_steps=1e5",
        "learn=false",
        "record=false",
    ]
    job = TeamJob("foraging", overrides)
    fractions = set()

    def stop_after_three_values(fraction):
        fractions.add(fraction)
        return len(fractions) < 3

    run_directory = create_run_directory(job.experiment, "team")
    result = job._execute_run(run_directory, stop_after_three_values)
    assert (result["episodes"], result["interrupted"]) == (0, True)
    assert len(fractions) >= 3
    assert max(fractions) < 1
    assert not (run_directory / PROGRESS_FILE).exists()
