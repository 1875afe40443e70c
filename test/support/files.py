"""Locate and read files of the repository and of runs."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]


def read_directory_contents(directory):
    """Return the bytes of every file by relative path, except for a run's empty lock file."""
    return {
        path.relative_to(directory): path.read_bytes()
        for path in Path(directory).rglob("*")
        if path.is_file() and path.name != ".lock"
    }


def count_episodes(run_directory):
    """Return the number of episodes that the run has logged."""
    path = Path(run_directory) / "episodes.csv"
    if not path.exists():
        return 0
    return len(path.read_text().splitlines()[1:])
