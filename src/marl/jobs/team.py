"""`marl team` and `marl robot`: start ROS 2 nodes, and supervise them until they exit.

A team is the set of nodes of one run. The world node moves the robots, the referee node applies the
task's rules, and each learner node selects one robot's actions.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from marl.jobs.base import Job, check_device
from marl.runtime.interpreter import add_source_paths
from marl_core.agents.default_policies import load_experiment_for_execution
from marl_core.agents.policy_resolver import format_policy_label
from marl_core.agents.policy_summary import summarize_policies
from marl_core.metrics.episode_csv import read_episodes
from marl_core.metrics.summary import EpisodeStatistics, summarize_episodes
from marl_core.settings.overrides import AnyOverride
from marl_core.storage.effective_settings import ChangeLog
from marl_core.tasks.registry import get_task_spec
from marl_core.utils.signals import InterruptHandler, ProgressCallback
from marl_nodes.launcher import monitor, process_plan


class TeamJob(Job):
    """Runs the world, the referee and one learner for each robot, as nodes.

    Args:
        source: An experiment file, a run directory or the name of a shipped experiment.
        overrides: Settings to override.
        namespace: The team's ROS namespace.
        resumed_run_id: The id under which a run resumes, or "" for a new run. A resumed run keeps
            the policies that it began with.
    """

    command = "team"

    def __init__(
        self,
        source: str,
        overrides: Sequence[AnyOverride],
        namespace: str = "",
        resumed_run_id: str = "",
    ) -> None:
        robots_needing_policy = () if resumed_run_id else None  # None means every robot
        self.experiment = load_experiment_for_execution(
            source, overrides, "team", robots_needing_policy
        )
        self.libraries = process_plan.list_dependencies(
            self.experiment, namespace, is_resumed=bool(resumed_run_id)
        )
        self.title = f"Running {format_policy_label(self.experiment)} on {self.experiment.world}"
        self._namespace = namespace
        self._resumed_run_id = resumed_run_id

    def check_inputs(self) -> None:
        """Raise `UserError` if the compute device in the settings is unavailable."""
        check_device(self.experiment, self.libraries)

    def _execute_run(
        self, run_directory: Path, progress_callback: ProgressCallback
    ) -> dict[str, Any]:
        experiment = self.experiment
        plan = process_plan.plan_team(
            experiment, run_directory, self._namespace, self._resumed_run_id
        )
        if plan.has_plugins:  # otherwise the nodes' fork server compiles the Numba kernels
            process_plan.compile_kernels(experiment)
        environment = add_source_paths(dict(os.environ))
        result = monitor.run_team(plan, experiment.episodes, progress_callback, environment)
        if not result:
            return self._summarize_interrupted_run(run_directory, plan.world)
        # A finite Markov game has a model, from which the policies' exact values are computed.
        if get_task_spec(experiment).markov_game and not result["interrupted"]:
            from marl.training.exact_evaluation import evaluate_run_exactly

            result |= evaluate_run_exactly(run_directory)
        return result

    def _summarize_interrupted_run(self, run_directory: Path, world_name: str) -> dict[str, Any]:
        """Summarize the logged episodes, when the world node exited before it wrote a summary."""
        robot_names = self.experiment.robot_names
        team_names = get_task_spec(self.experiment).competing_teams
        episodes = read_episodes(run_directory, robot_names, team_names)
        statistics = EpisodeStatistics(robot_names, team_names, episodes)
        return {
            **summarize_episodes(world_name, statistics, elapsed_s=0.0),
            **summarize_policies(self.experiment),
            # The settings that were changed during the run.
            "changes": ChangeLog(run_directory).changes,
            "interrupted": True,
        }


class RobotJob:
    """Runs one robot's nodes on its own computer. Unlike a `Job`, it has no result or report.

    Args:
        source: An experiment file, a run directory or the name of a shipped experiment.
        robot_name: The robot's name in the experiment.
        overrides: Settings to override.
        namespace: The team's ROS namespace.

    Attributes:
        libraries: The libraries that the nodes need in addition to the core ones.
    """

    def __init__(
        self, source: str, robot_name: str, overrides: Sequence[AnyOverride], namespace: str
    ) -> None:
        self._experiment = load_experiment_for_execution(source, overrides, "team")
        self.libraries = process_plan.list_dependencies(self._experiment, namespace, robot_name)
        self._source = source
        self._robot_name = robot_name
        self._namespace = namespace

    def run(self) -> bool:
        """Run the nodes until they exit, and return whether a signal interrupted them."""
        check_device(self._experiment, self.libraries)
        with InterruptHandler() as interrupt:
            plan = process_plan.plan_robot(
                self._experiment, self._source, self._robot_name, self._namespace
            )
            environment = add_source_paths(dict(os.environ))
            monitor.supervise_processes(
                plan,
                should_continue=lambda: not interrupt.stop_requested,
                has_started=lambda: True,
                environment=environment,
            )
        return interrupt.stop_requested
