"""`marl send` and `marl collect`: copy policies to and from the robots with rsync.

The mode "team" and a team's run both refer to `marl team`, which runs an experiment as ROS 2 nodes.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from marl_core.agents.default_policies import load_experiment_for_execution
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.errors import MarlError, UserError
from marl_core.loading.loader import load_experiment
from marl_core.settings.experiment import ExperimentSettings, RobotSettings
from marl_core.storage.checkpoint import get_checkpoint_path, load_checkpoint, save_checkpoint
from marl_core.storage.run_directory import (
    RUNS_DIRECTORY,
    SETTINGS_FILE,
    get_base_run_id,
    write_settings,
)
from marl_core.storage.run_metadata import read_run_metadata
from marl_core.utils import plugins
from marl_core.utils.files import write_atomic

RSYNC_IDLE_TIMEOUT_S = 20


def send_experiment(experiment_name: str, overrides: Sequence[str]) -> None:
    """Copy an experiment, its policies and its plugin files to each robot's `address`.

    Raises:
        UserError: If the world is not real-time, a robot has no address, or rsync is missing.
        MarlError: If the transfer fails for any robot. The other robots still get their copies.
    """
    experiment = load_experiment_for_execution(experiment_name, overrides, "team")
    if not experiment.is_real_time:
        raise UserError(
            f"world: `{experiment.world}` has no robot computers to send to; set world=robots"
        )
    with tempfile.TemporaryDirectory(prefix="marl-") as bundle_directory:
        _write_bundle(experiment, Path(bundle_directory))

        def send_bundle(robot: RobotSettings) -> str:
            _run_rsync(f"{bundle_directory}/", f"{_get_rsync_location(robot)}/")
            return f"sent to {robot.address}"

        _run_transfers(experiment.robots, send_bundle)


def collect_checkpoints(run_directory: Path, overrides: Sequence[str]) -> None:
    """Copy the checkpoint of each robot that learns from its `address` into `run_directory`.

    Raises:
        UserError: If the run is not a team's, a robot has no address, or rsync is missing.
        MarlError: If the transfer fails for any robot. The other robots are still collected.
    """
    run_id = read_run_metadata(run_directory).id
    if not run_id:
        raise UserError(f"{run_directory} is not the directory of a team's run")
    experiment = load_experiment(
        str(run_directory / SETTINGS_FILE), overrides, import_plugins=False
    )
    remote_run_directory = RUNS_DIRECTORY / get_base_run_id(run_id)

    def fetch_checkpoint(robot: RobotSettings) -> str:
        remote_path = get_checkpoint_path(remote_run_directory, robot.name)
        local_path = get_checkpoint_path(run_directory, robot.name)
        with tempfile.TemporaryDirectory(prefix="marl-") as download_directory:
            download_path = Path(download_directory) / local_path.name
            _run_rsync(f"{_get_rsync_location(robot)}/{remote_path}", str(download_path))
            # Validate it first, so that a corrupt file cannot replace the local checkpoint.
            load_checkpoint(download_path, require_algorithm=False)
            write_atomic(local_path, download_path.read_bytes())
        return f"saved as {local_path}"

    learning_robots = [
        robot for robot in experiment.robots if experiment.has_trainable_policy(robot)
    ]
    _run_transfers(learning_robots, fetch_checkpoint)


def _write_bundle(experiment: ExperimentSettings, directory: Path) -> None:
    """Write the settings and all files that they name, with paths relative to `directory`."""
    resolved_policies = resolve_policies(experiment, "team")
    robots = []
    for robot, policy in zip(experiment.robots, resolved_policies, strict=True):
        policy_source = policy.source
        # A `self_play` robot copies another robot's policy, so it needs no file of its own.
        if policy.parameters is not None and policy_source != "self_play":
            policy_source = f"policies/{robot.name}.safetensors"
            save_checkpoint(directory / policy_source, policy.metadata, policy.parameters)
        robots.append(robot.replace(policy=policy_source))
    bundled_plugins = []
    for plugin_index, plugin in enumerate(experiment.plugins):
        if plugins.is_file_plugin(plugin):
            relative_path = f"plugins/{plugin_index}/{Path(plugin).name}"
            write_atomic(directory / relative_path, Path(plugin).read_bytes())
            bundled_plugins.append(relative_path)
        else:
            bundled_plugins.append(plugin)
    bundled_experiment = experiment.replace(
        robots=robots,
        teams={name: team.replace(policy=None) for name, team in experiment.teams.items()},
        policy=None,
        plugins=bundled_plugins,
        device="cpu",
    )
    write_settings(bundled_experiment, directory)


def _run_transfers(
    robots: Sequence[RobotSettings], transfer: Callable[[RobotSettings], str]
) -> None:
    """Call `transfer` for every robot, even after a failure, and print the text that it returns."""
    for robot in robots:
        if not robot.address:
            raise UserError(
                f"robots.{robot.name}.address: set it to an rsync destination, such as "
                f"ubuntu@{robot.name}.local:marl"
            )
    if not shutil.which("rsync"):
        raise UserError("this needs rsync, here and on the robots: sudo apt install rsync")
    failed_names = []
    for robot in robots:
        try:
            print(f"{robot.name}: {transfer(robot)}", flush=True)
        except MarlError as error:
            print(f"{robot.name}: FAILED: {error}", flush=True)
            failed_names.append(robot.name)
    if failed_names:
        raise MarlError(f"the transfer failed for {', '.join(failed_names)}")


def _get_rsync_location(robot: RobotSettings) -> str:
    """Return `robot.address` without `~`, which no shell will expand.

    On a remote host, a relative path starts from the home directory.
    """
    return os.path.expanduser(str(robot.address).replace(":~/", ":"))


def _run_rsync(source: str, destination: str) -> None:
    options = ("--recursive", "--checksum", "--protect-args", f"--timeout={RSYNC_IDLE_TIMEOUT_S}")
    completed = subprocess.run(
        ["rsync", *options, "--", source, destination], stderr=subprocess.PIPE, text=True
    )
    if completed.returncode:
        first_line, _, _ = completed.stderr.partition("\n")
        raise MarlError(first_line.strip())
