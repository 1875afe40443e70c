"""Assertions and introspection for tests of the command line."""

import os
import shlex

import typer

from marl.cli.app import app


def assert_rejected_at_start(completed, message):
    """Assert that a command exited with one line that has `message`, and created no file."""
    assert (completed.returncode, completed.stdout) == (2, ""), completed.stderr
    assert completed.stderr.count("\n") == 1, completed.stderr
    assert message in completed.stderr
    assert not os.listdir()


def list_commands(command=None, path=()):
    """Return every command by its words after `marl`, such as `("bag", "info")`."""
    command = command or typer.main.get_command(app)
    if not hasattr(command, "commands"):
        return {path: command}
    commands = {}
    for name, subcommand in command.commands.items():
        commands |= list_commands(subcommand, (*path, name))
    return commands


def get_help_example(*path):
    """Return the words of a command's example, without `marl` and without a redirection."""
    example = list_commands()[path].help.partition("Example: ")[2].partition(" > ")[0]
    program, *words = shlex.split(example)
    assert program == "marl"
    return words
