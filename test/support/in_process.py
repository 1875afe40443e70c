"""Run a `marl` command in the test's own process, which saves a start of Python."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess

from marl.cli.app import app
from marl_core.errors import run_with_exit_status


def run_command(*arguments):
    """Only for commands that import no plugin, since a plugin would stay registered."""
    arguments = [str(argument) for argument in arguments]
    with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
        status = run_with_exit_status(lambda: app(arguments, standalone_mode=False))
    return CompletedProcess(arguments, status, stdout.getvalue(), stderr.getvalue())


def run_json(*arguments):
    completed = run_command(*arguments, "--json")
    assert completed.returncode == 0, completed.stderr
    return json.loads(completed.stdout)
