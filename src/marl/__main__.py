"""The `marl` command. It needs only the standard library until it has found its runtime.

The runtime is a Python environment that has the command's dependencies: this one if it does, or
else a private one that marl installs.
"""

import sys

from marl_core.errors import run_with_exit_status
from marl_core.version import VERSION


def _dispatch_command() -> int:
    """Run the command in `sys.argv`, and return its exit status."""
    arguments = sys.argv[1:]
    command = arguments[0] if arguments else None
    if command == "stop" and "--help" not in arguments:  # an emergency stop skips all start-up
        from marl.cli.stop import stop_robots

        return stop_robots()
    if arguments == ["--version"]:
        print(f"marl {VERSION}")
        return 0

    from marl.runtime.interpreter import ensure_runtime
    from marl_core.utils import threads
    from marl_core.utils.dependencies import CORE
    from marl_core.utils.garbage_collection import reduce_collections

    reduce_collections()
    is_help_request = arguments[-1:] == ["--help"]
    ensure_runtime(["typer"] if is_help_request else CORE)
    if command != "shell":  # the user's own programs must not inherit the thread limit
        threads.limit_numpy_threads()
    from marl.cli.app import app

    app(prog_name="marl")
    return 0


def main() -> None:
    """The entry point of `marl` and `python -m marl`."""
    sys.exit(run_with_exit_status(_dispatch_command))


if __name__ == "__main__":
    main()
