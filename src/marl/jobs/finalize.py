"""The end of every run: write its summary and its report, and delete its resume state."""

import shutil
import sys
from pathlib import Path
from typing import Any

from marl_core.errors import UserError
from marl_core.metrics.episode_csv import EPISODES_FILE
from marl_core.storage.resume_state import STATE_DIRECTORY
from marl_core.storage.run_directory import REPORT_FILE, SUMMARY_FILE, describe_bags
from marl_core.storage.run_metadata import read_run_metadata
from marl_core.utils.files import write_json
from marl_core.version import VERSION

RESUMABLE_COMMANDS = ("train", "team")  # `marl team` runs an experiment as ROS 2 nodes


def finalize_run(
    run_directory: Path, result: dict[str, Any] | None, write_report: bool = True
) -> Path | None:
    """Complete a run directory after its job has finished, failed or been interrupted.

    Args:
        run_directory: The run's directory.
        result: The job's result, or None if the job failed. The keys `version`, `report`,
            `resumable`, `bag` and `bags` are added to it in place.
        write_report: Whether to write the HTML report. A failed run gets one if it has episodes.

    Returns:
        The path of the report, or None if none was written.
    """
    if result is not None:
        _write_summary(run_directory, result, write_report)
        if not result["interrupted"]:
            shutil.rmtree(run_directory / STATE_DIRECTORY, ignore_errors=True)
    elif not any(run_directory.glob(f"**/{EPISODES_FILE}")):
        return None
    return _try_write_report(run_directory) if write_report else None


def _write_summary(run_directory: Path, result: dict[str, Any], has_report: bool) -> None:
    command = read_run_metadata(run_directory).command
    result["version"] = VERSION
    result["report"] = str(run_directory / REPORT_FILE) if has_report else None
    if command != "demo":  # the demo's result already names the bags of its last stage
        result |= describe_bags(run_directory)
    result["resumable"] = result["interrupted"] and command in RESUMABLE_COMMANDS
    write_json(run_directory / SUMMARY_FILE, result)


def _try_write_report(run_directory: Path) -> Path | None:
    from marl.report import html  # a robot's computer lacks the report's libraries

    try:
        return html.write_report([run_directory])
    except (UserError, OSError) as error:  # this does not fail the run
        print(f"marl: could not write the report; try `marl report`: {error}", file=sys.stderr)
        return None
