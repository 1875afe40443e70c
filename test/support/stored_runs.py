"""Runs that release 0.1.0 wrote. test/stored/1/archives/README.md says how they were made."""

import tarfile
from pathlib import Path

ARCHIVE_DIRECTORY = Path(__file__).resolve().parents[1] / "stored/1/archives"
RESUMED_RECORDS_PATH = ARCHIVE_DIRECTORY / "resumed.json"


def extract_run(name):
    """Extract a stored run into the working directory, and return its path."""
    with tarfile.open(ARCHIVE_DIRECTORY / f"{name}.tar.xz") as archive:
        archive.extractall(filter="data")
    return Path(name)
