"""Run a study, and write its results to a new directory.

A study is a set of trainings, most often from a published paper, whose results fill tables.
"""

import time
from pathlib import Path
from typing import Any

from marl.jobs.hooks import JobHooks
from marl.reproduce.registry import STUDIES
from marl.reproduce.study import StudyRun
from marl_core.errors import UserError
from marl_core.settings.base import format_unknown_name, normalize_enum_value
from marl_core.storage import run_directory
from marl_core.storage.run_metadata import FORMAT_VERSION
from marl_core.utils.dependencies import REPORTS
from marl_core.utils.files import write_json
from marl_core.version import VERSION


def run_study(
    name: str,
    is_quick: bool,
    first_seed: int,
    seed_count: int | None,
    output_directory: Path | None,
    hooks: JobHooks,
) -> dict[str, Any]:
    """Run a study, and return the contents of its `summary.json`.

    Args:
        name: A key of `STUDIES`. Hyphens may replace underscores.
        is_quick: Whether to run the study's shorter form.
        first_seed: The seeds are consecutive from this one.
        seed_count: None selects the study's default.
        output_directory: A new or empty directory. None selects a new one in `runs/`.
        hooks: The caller's library check and progress display.
    """
    study_key = normalize_enum_value(name)
    if study_key not in STUDIES:
        study_names = [key.replace("_", "-") for key in STUDIES]
        raise UserError(format_unknown_name("study", name, study_names))
    start_time = time.perf_counter()
    # `REPORTS` names the libraries for reports. Ensure them before the study's module is imported.
    hooks.ensure_libraries(REPORTS)
    study = STUDIES[study_key]
    hooks.ensure_libraries((*REPORTS, *study.libraries))
    from marl.reproduce.html import write_study_report

    if seed_count is None:
        seed_count = study.quick_seed_count if is_quick else study.seed_count
    seeds = range(first_seed, first_seed + seed_count)
    if output_directory is None:
        output_directory = run_directory.RUNS_DIRECTORY / run_directory.append_timestamp(study_key)
    directory = run_directory.create_empty_directory(output_directory, run_directory.SUMMARY_FILE)
    summary_path = directory / run_directory.SUMMARY_FILE
    try:
        tables = study.build_tables(StudyRun(seeds, is_quick, hooks.track_progress))
    except BaseException:
        summary_path.unlink()  # the directory is then empty, and --out can name it again
        raise

    summary = {
        "version": VERSION,
        "format_version": FORMAT_VERSION,
        "study": study_key.replace("_", "-"),
        "title": study.title,
        "method": study.method,
        "quick": is_quick,
        "seeds": list(seeds),
        "tables": [table.to_dict() for table in tables],
        "run": str(directory),
        "report": str(directory / run_directory.REPORT_FILE),
        "wall_s": time.perf_counter() - start_time,
        "interrupted": False,
    }
    write_json(summary_path, summary)
    write_study_report(summary, directory)
    return summary
