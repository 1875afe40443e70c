"""The text form of each command's result, on standard output."""

import shlex
import sys
from collections.abc import Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from marl_core.agents.policy_summary import POLICY_HEADINGS, format_policies
from marl_core.metrics.driver_overrides import summarize_overrides
from marl_core.storage.effective_settings import CHANGE_HEADINGS, format_changes

PIPE_WIDTH_COLUMNS = 10_000  # so that no table is wrapped when the output is not a terminal
BYTES_PER_MB = 1e6
TEAM_SCORE_ROWS = (  # label, result key, number format
    ("total", "total", ".2f"),
    ("entropy (bits)", "entropy", ".3f"),  # of the robots' shares of the total
    ("stalled episodes", "stalled_share", ".1%"),  # in which a robot stayed idle for too long
)
# The demo runs without, and then with, a reduced reward for robots that recently earned much.
DEMO_STAGE_HEADINGS = {"greedy": "greedy", "sharing": "diminishing reward"}

# The object that `--json` prints. Its `world` is the backend, such as "gazebo" or "robots".
CommandResult = dict[str, Any]


def print_run_summary(result: CommandResult) -> None:
    """Print the result of `marl train`, `eval`, `team` or `resume`."""
    if result["steps"]:
        title = "Reward per episode"
        if result.get("seeds", 1) > 1:
            title += f", median of {result['seeds']} seeds"
        _print_scores({result["world"]: result}, title)
        _print_policies(result)
        is_training = "seeds" in result
        label = "In training, episodes" if is_training else "Episodes"
        print(
            f"{label}: {result['episodes']:,}, steps: {result['steps']:,}, "
            f"steps/s: {result['steps_per_s']:,.0f}"
        )
    _print_footer(result)


def print_demo_summary(result: CommandResult) -> None:
    """Print the result of `marl demo`."""
    results_by_heading = {
        heading: result[stage] for stage, heading in DEMO_STAGE_HEADINGS.items() if stage in result
    }
    if results_by_heading:
        _print_scores(results_by_heading, f"Food per episode ({result['world']})")
        _print_policies(result)
    _print_footer(result)


def print_fairness_summary(result: CommandResult) -> None:
    """Print the result of `marl fairness`. Each trial evaluates one choice of reward shaping.

    The goal is a lower limit on the least share or on the entropy. `meets` says whether a trial
    reaches it, and `met` whether the search found a choice that does.
    """
    table = Table("Team", box=box.SIMPLE_HEAD)
    # The least share is the smallest fraction of the total that any robot has.
    for heading in (*result["returns"], "total", "least share", "entropy", "goal"):
        table.add_column(heading, justify="right")
    for label, trial in result["trials"].items():
        table.add_row(
            label.replace("_", " "),
            *(f"{robot_return:.2f}" for robot_return in trial["returns"].values()),
            f"{trial['total']:.2f}",
            f"{trial['least_share']:.3f}",
            f"{trial['entropy'] or 0:.3f}",
            "met" if trial["meets"] else "",
        )
    _print_table(table)
    print(*result["advice"], sep="\n")
    if result["warning"]:
        print(result["warning"])
    if result["met"]:
        print(f"Run it with: {result['command']}")
    _print_footer(result)


def print_study_summary(result: CommandResult) -> None:
    """Print the result of `marl reproduce`."""
    from marl.reproduce.tables import format_table

    for study_table in result["tables"]:
        seed_count = len(study_table["rows"][0]["samples"])
        print(
            f"{study_table['title']} ({study_table['unit']}; "
            f"{study_table['statistic']} of {seed_count:,} seeds)"
        )
        headings, *rows = format_table(study_table)
        table = Table(*headings, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for row in rows:
            table.add_row(*row)
        _print_table(table)
        findings = [
            f" {row['label']}: {row['finding']}" for row in study_table["rows"] if row["finding"]
        ]
        if findings:
            print(*findings, sep="\n", end="\n\n")
    _print_footer(result)


def print_sweep_summary(result: CommandResult) -> None:
    """Print the result of `marl sweep`. A trial is one variant of the settings with one seed."""
    from marl.sweep.summary import METRICS, format_variant_table

    for metric in METRICS:
        headings, *rows = format_variant_table(result["variants"], metric)
        _print_text_table(headings, rows)
    print(f"{result['finished']:,} of {result['trials']:,} trials have finished")
    _print_footer(result)


def print_bag_info(info: CommandResult) -> None:
    """Print the result of `marl bag info`."""
    table = Table(
        Column("Topic", overflow="fold"),
        Column("Type", overflow="fold"),
        Column("Messages", justify="right", overflow="fold"),
        box=box.SIMPLE_HEAD,
    )
    for topic_name, topic in info["topics"].items():
        table.add_row(topic_name, topic["type"], f"{topic['messages']:,}")
    _print_table(table)
    file_noun = "files" if info["files"] > 1 else "file"
    print(
        f"{info['bag']}: {info['bytes'] / BYTES_PER_MB:,.1f} MB in {info['files']} {file_noun}, "
        f"{info['messages']:,} messages, {info['duration_s']:,.1f} s"
    )
    for run_id, run in info["runs"].items():
        description = f" ({run['task']} on {run['world']})" if "task" in run else ""
        # A gap is a break in a topic's steps, and a resend is a second message for the same step.
        counts = (f"{run[key]:,} {key}" for key in ("episodes", "steps", "gaps", "resends"))
        print(f"Run {run_id}{description}: {', '.join(counts)}")


def print_catalogue(catalogue: CommandResult) -> None:
    """Print the result of `marl list`."""
    unchecked_algorithms = catalogue["not_checked_against_paper"]
    table = Table("Algorithm", "Experiments that use it", box=box.SIMPLE_HEAD)
    for algorithm, experiments in catalogue["algorithms"].items():
        label = f"{algorithm} *" if algorithm in unchecked_algorithms else algorithm
        table.add_row(label, ", ".join(experiments))
    _print_table(table)
    if unchecked_algorithms:
        print("* Implemented from Yang and Gu's survey; not checked against the paper.")
    print(f"Tasks: {', '.join(catalogue['tasks'])}")
    print(f"Experiments: {', '.join(catalogue['experiments'])}")
    print(f"Studies: {', '.join(catalogue['studies'])}")


def _print_table(table: Table) -> None:
    width = None if sys.stdout.isatty() else PIPE_WIDTH_COLUMNS
    Console(width=width, markup=False, highlight=False, emoji=False).print(table)


def _print_text_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print `rows` under `headings`, without empty columns. Print nothing if there is no row."""
    if not rows:
        return
    column_indices = [index for index in range(len(headings)) if any(row[index] for row in rows)]
    columns = (Column(headings[index], overflow="fold") for index in column_indices)
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(row[index] for index in column_indices))
    _print_table(table)


def _format_optional_number(value: float | None, number_format: str, placeholder: str = "-") -> str:
    return placeholder if value is None else format(value, number_format)


def _print_scores(results_by_heading: dict[str, CommandResult], title: str) -> None:
    """Print a table with one column for each result. All results have the same robots."""
    table = Table(title, box=box.SIMPLE_HEAD)
    for heading in results_by_heading:
        table.add_column(heading, justify="right")
    results = list(results_by_heading.values())
    for robot in results[0]["returns"]:
        table.add_row(robot, *(f"{result['returns'][robot]:.2f}" for result in results))
    table.add_section()
    for label, key, number_format in TEAM_SCORE_ROWS:
        table.add_row(
            label, *(_format_optional_number(result[key], number_format) for result in results)
        )
    for team in results[0]["wins"]:
        table.add_row(f"games won by {team}", *(f"{result['wins'][team]:g}" for result in results))
    _add_exact_evaluation_rows(table, results)
    _add_driver_override_rows(table, results)
    _print_table(table)


def _add_exact_evaluation_rows(table: Table, results: list[CommandResult]) -> None:
    """Add the values that were computed from a Markov game's model. None means unbounded."""
    for robot, metrics in (results[0].get("exact") or {}).items():
        table.add_section()
        for metric in metrics:
            values = (result["exact"][robot][metric] for result in results)
            cells = (_format_optional_number(value, "z.4f", "no limit") for value in values)
            table.add_row(f"exact {metric} of {robot}", *cells)


def _add_driver_override_rows(table: Table, results: list[CommandResult]) -> None:
    """Add the fraction of steps in which each robot's driver changed its command, by reason.

    The driver is the node that applies the safety filter to a robot's velocity commands.
    """
    summaries = [summarize_overrides([result]) for result in results]
    table.add_section()
    for robot in dict.fromkeys(robot for summary in summaries for robot in summary):
        shares = [summary.get(robot) for summary in summaries]
        totals = (f"{share.total:.1%}" if share else "-" for share in shares)
        table.add_row(f"overridden steps of {robot}", *totals)
        for reason in dict.fromkeys(key for share in shares if share for key in share.by_reason):
            cells = (f"{share.by_reason.get(reason, 0):.1%}" if share else "-" for share in shares)
            table.add_row(f"  {reason}", *cells)


def _print_policies(result: CommandResult) -> None:
    _print_text_table(POLICY_HEADINGS, format_policies(result))
    _print_text_table(CHANGE_HEADINGS, format_changes(result.get("changes", ())))


def _print_footer(result: CommandResult) -> None:
    """Print the duration, the paths of the run's files and, if it applies, how to resume."""
    duration_label = "Interrupted after" if result["interrupted"] else "Took"
    print(f"{duration_label} {result['wall_s']:.0f} s. The run is in {result['run']}")
    if result.get("report"):
        print(f"Its report is {result['report']}")
    bags = result.get("bags", ())
    if len(bags) > 1:
        print(f"Its bags are {', '.join(bags)}; `marl bag` reads them as one from {result['bag']}")
    elif result.get("bag"):
        print(f"Its bag is {result['bag']}")
    if result.get("bag_error"):
        print(f"The bag is incomplete: {result['bag_error']}")
    if result.get("resumable"):
        print(f"Resume it with: marl resume {shlex.quote(result['run'])}")
