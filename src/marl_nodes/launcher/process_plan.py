"""Derives the processes of a team from an experiment. `marl team` and `ros2 launch` start them.

A team is the set of ROS nodes of one run. The world publishes the state, the referee computes
observations and rewards, and each robot has a learner. In real time a robot also has a driver,
which filters its velocity commands, and a supervisor, which is the driver's watchdog. If
`experiment.is_onboard`, each robot's own computer starts those three, and the station (the computer
with the world node) starts the rest.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from marl_core.agents import policy_resolver
from marl_core.agents.agent import Agent
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.env.timestep import TeamActions
from marl_core.errors import UserError
from marl_core.hardware.driver_config_builder import build_driver_config, save_driver_config
from marl_core.loading.notices import warn_about_long_windows
from marl_core.metrics.episode_csv import read_episodes
from marl_core.settings.base import format_unknown_name
from marl_core.settings.experiment import ExperimentSettings
from marl_core.storage.run_directory import (
    RUNS_DIRECTORY,
    SETTINGS_FILE,
    make_run_id,
    write_run_metadata,
    write_settings,
)
from marl_core.tasks.registry import get_task_spec
from marl_core.utils import plugins
from marl_core.utils.dependencies import BAGS, REPORTS
from marl_core.utils.files import write_json
from marl_core.validation import derive_experiment
from marl_nodes import LAUNCHER_PID_VARIABLE
from marl_nodes.launcher.network_plan import choose_network_variables
from marl_nodes.ros import discovery, topics
from marl_sim.factory import check_world_dependencies
from marl_sim.vector_env import VectorEnv

PID_FILE = "processes.json"
DRIVER_CONFIG_DIRECTORY = "briefs"
# ROS discovers 32 processes on a host by default. Half of them are left for the user's own nodes.
MAX_SMALL_TEAM_PROCESS_COUNT = 16
# Names separated by slashes. None starts with a digit, or has a double or trailing underscore.
NAMESPACE_PATTERN = re.compile(r"/?((?!\d)(_?[A-Za-z0-9])+(/|$))*")


@dataclass(frozen=True)
class NodeProcess:
    """One node of a team.

    Attributes:
        executable: A key of `executables.EXECUTABLES`.
        namespace: Its absolute ROS namespace.
        parameters: Its ROS parameters.
        is_forkable: Whether the fork server may start it. A node that stops robots is a new
            interpreter, which starts sooner and loads neither numba nor torch.
    """

    executable: str
    namespace: str
    parameters: dict[str, str]
    is_forkable: bool = True

    @property
    def node_name(self) -> str:
        """The fully qualified name, which is also the node's security enclave."""
        return topics.resolve_topic(self.namespace, self.executable)


@dataclass(frozen=True)
class TeamPlan:
    """The processes of a team, or of one robot.

    Attributes:
        run_directory: Has the settings file, the nodes' logs and PID_FILE.
        world: The value of the setting `world`.
        processes: The nodes to start.
        environment: The variables to add to each node's environment.
        has_plugins: If so, no node is forked, since a plugin may have started threads.
        completed_episode_count: The episodes that the run had finished before it was resumed.
        writes_report: Whether the launcher is to write the HTML report after the run.
    """

    run_directory: Path
    world: str
    processes: list[NodeProcess]
    environment: dict[str, str]
    has_plugins: bool
    completed_episode_count: int = 0
    writes_report: bool = False

    def write_pid_file(self, pids: dict[str, int]) -> None:
        """Write the process id of each running node to PID_FILE. If there is none, delete it."""
        path = self.run_directory / PID_FILE
        if pids:
            write_json(path, pids)
        else:
            path.unlink(missing_ok=True)


def check_namespace(namespace: str) -> None:
    """Raise UserError unless `namespace` is empty or a valid ROS namespace."""
    if not NAMESPACE_PATTERN.fullmatch(namespace):
        raise UserError(f"'{namespace}' is not a ROS namespace")


def list_dependencies(
    experiment: ExperimentSettings,
    namespace: str,
    robot_name: str | None = None,
    is_resumed: bool = False,
) -> list[str]:
    """Validate a planned run, and return the libraries that its processes on this host need.

    Args:
        experiment: The settings.
        namespace: The team's ROS namespace.
        robot_name: If given, the processes are those of that robot. Otherwise they are the team's.
        is_resumed: Whether the run continues an earlier one.

    Raises:
        UserError: The run cannot start, or would be unsafe on physical robots.
    """
    check_namespace(namespace)
    discovery.get_configured_domain()  # raises UserError for an invalid ROS_DOMAIN_ID
    if not experiment.world_traits.is_simulated:
        # A resumed run cannot change its settings, and the station checks those of a robot.
        if not is_resumed and robot_name is None:
            _check_walls_are_specified(experiment)
        _check_robots_stop_without_link(experiment)
    policies = policy_resolver.resolve_policies(experiment, "team")
    if robot_name is None:
        libraries = ["rclpy", *check_world_dependencies(experiment)]
        if not experiment.is_onboard:
            libraries += [name for policy in policies for name in policy.required_libraries]
        return [*libraries, *BAGS, *REPORTS]
    if robot_name not in experiment.robot_names:
        raise UserError(format_unknown_name("robot", robot_name, experiment.robot_names))
    if not experiment.is_real_time:
        raise UserError(
            f"world: a robot has no nodes of its own on `{experiment.world}`; set world=robots"
        )
    return ["rclpy", *policies[experiment.robot_names.index(robot_name)].required_libraries]


def _check_walls_are_specified(experiment: ExperimentSettings) -> None:
    # The section `floor` is the setup of a real-time world. `walls` is None until the user sets it.
    if experiment.floor.walls is None and get_task_spec(experiment).arena.ball:
        raise UserError(
            f"floor.walls: {experiment.task.name} on physical robots needs a choice. Set it to "
            "true if the arena has solid walls, so that robots can play a ball along them, or to "
            "false if it has none"
        )


def _check_robots_stop_without_link(experiment: ExperimentSettings) -> None:
    """Raise UserError unless every robot stops when its network connection is lost."""
    if experiment.is_onboard:
        return
    for robot in experiment.robots:
        if not robot.profile.command_timeout:
            raise UserError(
                f"floor.onboard is false, so {robot.name} would drive on after a lost link. Run "
                "its driver on the robot, or set profile.command_timeout=true if its base stops "
                "by itself when commands cease"
            )


def plan_team(
    experiment: ExperimentSettings, run_directory: Path, namespace: str = "", run_id: str = ""
) -> TeamPlan:
    """Plan all processes of a team, except those that run on the robots' own computers.

    This writes the run's metadata and its drivers' configurations, and may reserve a ROS domain.

    Args:
        experiment: The settings, which are already stored in `run_directory`.
        run_directory: The directory of a new run, or of the run to resume.
        namespace: The team's ROS namespace.
        run_id: The id under which to resume the run. It is empty for a new run.
    """
    # This warns if a robot's reward shaping sums over more steps than an episode has.
    warn_about_long_windows(experiment)
    completed_episode_count = 0
    if run_id:
        teams = get_task_spec(experiment).competing_teams
        completed_episode_count = len(read_episodes(run_directory, experiment.robot_names, teams))
    else:
        run_id = make_run_id(experiment)
    write_run_metadata(run_directory, "team", run_id, namespace)

    executables = ["world", "referee"]
    if experiment.record:
        executables.append("recorder")
    # The emulator node simulates the robots' hardware in real time.
    if experiment.world_traits.uses_emulator:
        executables.append("emulator")
    parameters = {
        "experiment": str(run_directory / SETTINGS_FILE),
        "run": run_id,
        "out": str(run_directory),
    }
    processes = [
        NodeProcess(name, _make_absolute_namespace(namespace), parameters) for name in executables
    ]
    if not experiment.is_onboard:
        for robot_name in experiment.robot_names:
            processes += _plan_robot_processes(
                experiment, robot_name, run_directory, namespace, parameters
            )

    environment = _build_environment(experiment, run_directory)
    environment |= choose_network_variables(experiment.world_traits)
    if len(processes) > MAX_SMALL_TEAM_PROCESS_COUNT:
        environment[discovery.LARGE_TEAM_VARIABLE] = "1"
    return TeamPlan(
        run_directory=run_directory,
        world=experiment.world,
        processes=processes,
        environment=environment,
        has_plugins=_has_plugins(experiment),
        completed_episode_count=completed_episode_count,
        writes_report=experiment.report,
    )


def plan_robot(
    experiment: ExperimentSettings, experiment_name: str, robot_name: str, namespace: str = ""
) -> TeamPlan:
    """Plan the processes on one robot's computer, and write their settings.

    Args:
        experiment: The settings.
        experiment_name: What they were loaded from. If it is a directory, which `marl send`
            creates on a robot's computer, the robot's runs are stored in it. Otherwise they are in
            the working directory.
        robot_name: The robot.
        namespace: The team's ROS namespace.
    """
    warn_about_long_windows(experiment)
    source = Path(experiment_name).expanduser()
    runs_directory = ((source if source.is_dir() else Path()) / RUNS_DIRECTORY).absolute()
    directory = runs_directory / f"robot.{robot_name}"  # no run directory has a dot in its name
    write_settings(experiment, directory)
    parameters = {"experiment": str(directory / SETTINGS_FILE), "runs": str(runs_directory)}
    environment = _build_environment(experiment, directory)
    environment["ROS_DOMAIN_ID"] = str(discovery.get_configured_domain() or 0)
    return TeamPlan(
        run_directory=directory,
        world=experiment.world,
        processes=_plan_robot_processes(experiment, robot_name, directory, namespace, parameters),
        environment=environment,
        has_plugins=_has_plugins(experiment),
    )


def _plan_robot_processes(
    experiment: ExperimentSettings,
    robot_name: str,
    directory: Path,
    team_namespace: str,
    learner_parameters: dict[str, str],
) -> list[NodeProcess]:
    """Return a robot's learner and, in real time, its driver and supervisor."""
    namespace = topics.resolve_topic(_make_absolute_namespace(team_namespace), robot_name)
    processes = [NodeProcess("learner", namespace, learner_parameters)]
    if experiment.is_real_time:
        config_path = directory / DRIVER_CONFIG_DIRECTORY / f"{robot_name}.json"
        arena = get_task_spec(experiment).arena
        save_driver_config(build_driver_config(experiment, arena, robot_name), config_path)
        # `brief` is the ROS parameter with the path of the driver's configuration.
        parameters = {"brief": str(config_path), "run": learner_parameters.get("run", "")}
        for executable in ("driver", "supervisor"):
            processes.append(NodeProcess(executable, namespace, parameters, is_forkable=False))
    return processes


def _make_absolute_namespace(namespace: str) -> str:
    return f"/{namespace.strip('/')}"


def _has_plugins(experiment: ExperimentSettings) -> bool:
    return bool(experiment.plugins or plugins.get_entry_points())


def _build_environment(experiment: ExperimentSettings, directory: Path) -> dict[str, str]:
    return {
        "ROS_LOG_DIR": os.environ.get("ROS_LOG_DIR") or str(directory / "log"),
        discovery.NETWORK_VARIABLE: "0" if experiment.world_traits.is_simulated else "1",
        LAUNCHER_PID_VARIABLE: str(os.getpid()),
    }


def compile_kernels(experiment: ExperimentSettings) -> None:
    """Compile the numba kernels, so that the nodes do not all compile the same ones at once.

    This runs one step on the twin (the built-in 2D simulator).
    """
    twin_experiment = derive_experiment(experiment, world="twin", gui=False)
    env = VectorEnv.from_experiment(twin_experiment, np.array([experiment.seed]))
    actions = TeamActions.allocate(env_count=1, robot_count=len(experiment.robots))
    timestep = env.step(actions)
    rollout_spec = RolloutSpec(seeds=(experiment.seed,), env_count=1)
    for policy in policy_resolver.resolve_policies(experiment, "eval"):  # frozen: without torch
        agent = Agent(twin_experiment, env.task.spec, [policy], rollout_spec)
        agent.act(timestep, np.array([policy.robot_index]))
    env.step(actions)
    env.close()
