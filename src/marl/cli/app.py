"""The table of commands. Each imports its implementation when it runs, so --help is quick."""

import typer

from marl.cli import analysis, bag, environment, listing, robots, runs

# Everything after the command's name goes to another program.
PASS_THROUGH_SETTINGS = {"ignore_unknown_options": True, "allow_interspersed_args": False}

app = typer.Typer(
    help="Train a team of ROS 2 robots, and run it in Gazebo. Start with `marl demo`.",
    epilog="`marl --version` prints the version.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

app.command("demo")(runs.run_demo)
app.command("train")(runs.train_policies)
app.command("eval")(runs.evaluate_policies)
# `team` runs an experiment as ROS 2 nodes, while `train` and `eval` need no ROS.
app.command("team")(runs.run_team)
app.command("resume")(runs.resume_run)
app.command("sweep")(analysis.run_sweep)
app.command("check")(analysis.check_contracts)
# `fairness` searches for the reward threshold tau that makes robots share a task's reward.
app.command("fairness")(analysis.search_tau)
app.command("reproduce")(analysis.reproduce_study)
app.command("report")(analysis.write_report)
app.command("list")(listing.list_catalogue)
app.command("setup")(environment.set_up_runtime)
app.command("shell", context_settings=PASS_THROUGH_SETTINGS)(environment.run_shell)
app.command("test", context_settings=PASS_THROUGH_SETTINGS)(environment.run_tests)
app.add_typer(bag.app, name="bag")
app.add_typer(robots.app)
