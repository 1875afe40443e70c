"""The Python API, which the package `marl` exports. It displays no progress bars or tables.

The twin is the built-in 2D simulator. A run is one training or evaluation, with its output
directory.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict, cast

from marl.jobs.evaluate import EvaluationJob
from marl.jobs.hooks import DEFAULT_HOOKS, JobHooks, ProgressListener
from marl.jobs.train import TrainingJob
from marl_core.agents.default_policies import load_experiment_for_execution
from marl_core.agents.inference_policy import Policy as Policy
from marl_core.agents.policy_resolver import resolve_policy
from marl_core.agents.policy_summary import TaskDifferences
from marl_core.agents.resolved_policy import get_policy_libraries, is_onnx_policy
from marl_core.errors import MarlError as MarlError
from marl_core.errors import UserError as UserError
from marl_core.learners.deep.settings import DeepSettings
from marl_core.learners.registry import ALGORITHMS
from marl_core.loading.loader import load_experiment
from marl_core.loading.notices import warn_about_long_windows
from marl_core.settings.base import format_unknown_name
from marl_core.settings.errors import parse_value
from marl_core.settings.experiment import Device, ExperimentSettings, TrainSettings
from marl_core.settings.migrations import upgrade_learner_settings
from marl_core.settings.overrides import AnyOverride, Override, flatten_overrides, parse_override
from marl_core.settings.shaping import ShapingSettings
from marl_core.storage.checkpoint import load_checkpoint
from marl_core.storage.effective_settings import SettingChange
from marl_core.tasks.registry import get_task_spec
from marl_core.utils.dependencies import require_dependencies
from marl_core.utils.printing import print_once
from marl_core.validation import parse_learner_settings
from marl_sim.factory import check_world_dependencies

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv

StrPath = str | os.PathLike[str]

_HEADLESS_TWIN_OVERRIDES = (Override("world", "twin"), Override("gui", False))


class Result(TypedDict):
    """The summary of a run, as `--json` prints it. docs/experiments.md describes every key."""

    version: str
    run: str
    report: str | None
    world: str
    episodes: int
    steps: int
    wall_s: float
    steps_per_s: float
    returns: dict[str, float]
    total: float
    entropy: float | None  # of the robots' shares of the total reward, in bits
    stalled_share: float  # the fraction of episodes in which a robot stayed idle for too long
    wins: dict[str, int]
    trajectory_sha256: str
    interrupted: bool
    policies: dict[str, str]
    # By robot: the task settings that differ from those with which its policy was trained.
    task_differences: dict[str, TaskDifferences]
    # Only `marl team`, which runs ROS nodes, has these: the fraction of steps in which a safety
    # filter changed each robot's command, by reason, and the settings changed during the run.
    override_share: NotRequired[dict[str, dict[str, float]] | None]
    changes: NotRequired[list[SettingChange]]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended a run, which saved its state first.

    Attributes:
        result: The summary of the run so far.
    """

    def __init__(self, result: Result) -> None:
        super().__init__(f"the run is in {result['run']}")
        self.result = result


@dataclass(frozen=True)
class Experiment:
    """An experiment's source together with overrides, as `load` returns it.

    Attributes:
        name: An experiment file, a run directory or the name of a shipped experiment.
        overrides: The settings to override, in order.
    """

    name: str
    overrides: tuple[AnyOverride, ...] = ()

    @cached_property
    def settings(self) -> ExperimentSettings:
        """Every setting, with defaults filled in."""
        return load_experiment(self.name, self.overrides)


def load(experiment: Experiment | StrPath, /, **overrides: Any) -> Experiment:
    """Read and validate an experiment.

    Args:
        experiment: A file, a run directory, the name of a shipped experiment or an `Experiment`.
        overrides: Nested values such as `shaping={"tau": 2}`, or dotted keys.

    Raises:
        UserError: A setting is invalid.
    """
    loaded = _append_overrides(experiment, flatten_overrides(overrides))
    _ = loaded.settings  # validates now, and caches the result
    return loaded


def train(
    experiment: Experiment | StrPath,
    /,
    out: StrPath | None = None,
    *,
    on_progress: ProgressListener | None = None,
    **overrides: Any,
) -> Result:
    """Train on the twin, as `marl train` does.

    Args:
        experiment: As for `load`.
        out: The run directory. The default is a new one in ./runs.
        on_progress: Is called after every step with the completed fraction, from 0 to 1.
        overrides: As for `load`. One that training does not use is reported.

    Raises:
        UserError: A setting is invalid.
        MarlError: The run failed.
        Interrupted: The user pressed Ctrl-C.
    """
    return _run_job(TrainingJob, experiment, overrides, out, on_progress)


def evaluate(
    experiment: Experiment | StrPath,
    /,
    out: StrPath | None = None,
    *,
    on_progress: ProgressListener | None = None,
    **overrides: Any,
) -> Result:
    """Score frozen policies, as `marl eval` does. The arguments and errors are those of `train`."""
    return _run_job(EvaluationJob, experiment, overrides, out, on_progress)


def load_policy(source: Experiment | StrPath, /, robot: str = "", **overrides: Any) -> Policy:
    """Return the frozen policy that `evaluate` would give a robot, or that of a checkpoint file.

    Args:
        source: An experiment as for `load`, or a deep learner's `.safetensors` file.
        robot: The robot's name. A checkpoint file needs none.
        overrides: As for `load`. A checkpoint file takes none.
    """
    if not isinstance(source, Experiment) and Path(source).suffix == ".safetensors":
        if overrides:
            raise UserError(f"{source} is a checkpoint file, which has no settings to override")
        return _load_checkpoint_policy(Path(source))

    loaded = load(source, **overrides)
    settings = load_experiment_for_execution(
        loaded.name, [*loaded.overrides, *_HEADLESS_TWIN_OVERRIDES], "eval", [robot]
    )
    if robot not in settings.robot_names:
        raise UserError(format_unknown_name("robot", robot, settings.robot_names))
    task_spec = get_task_spec(settings)
    policy = resolve_policy(settings, task_spec, settings.robot_names.index(robot), "eval")
    if policy.parameters is None:
        raise UserError(f"{robot} has no saved policy: it is {policy.source}")
    require_dependencies(policy.required_libraries)
    return Policy(policy.metadata, policy.parameters, task_spec, policy.robot_index)


def parallel_env(experiment: Experiment | StrPath, /, **overrides: Any) -> "ParallelEnv":
    """Return the experiment as a PettingZoo environment.

    Args:
        experiment: As for `load`.
        overrides: As for `load`. The world is the twin unless an override names another. With
            `seed`, the first `reset()` starts the episodes of `marl eval` with that seed.
    """
    loaded = load(experiment, **overrides)
    settings = load_experiment(loaded.name, [*_HEADLESS_TWIN_OVERRIDES, *loaded.overrides])
    require_dependencies(["pettingzoo", *check_world_dependencies(settings)])
    from marl.adapters.parallel_env import ExperimentParallelEnv

    # Every experiment has a seed. Only one that the caller gave selects evaluation episodes.
    has_explicit_seed = any(parse_override(override).key == "seed" for override in loaded.overrides)
    env = ExperimentParallelEnv(settings, settings.seed if has_explicit_seed else None)
    # The window is the number of steps over which reward shaping sums a robot's reward.
    warn_about_long_windows(settings)
    require_dependencies(env.required_libraries)
    return env


def diminishing_reward(
    env: "ParallelEnv", /, function: str = "negative_step", observe: bool = True, **shaping: Any
) -> "ParallelEnv":
    """Wrap any PettingZoo `ParallelEnv`, so that each agent's reward diminishes.

    The reward is reduced according to its sum over the last `window` steps: from the threshold
    `tau` on, or for "exponential" by the factor exp(-sum / tau).

    Args:
        env: The environment to wrap.
        function: "none", "step", "negative_step" or "exponential".
        observe: Whether to add the state of the agent's reward window to its observation.
        shaping: The settings `window`, `tau` and `tau_range`.
    """
    from marl.adapters.diminishing_wrapper import DiminishingReward

    settings = parse_value(ShapingSettings, {"function": function, **shaping})
    if settings.function == "none" and shaping:
        print_once(f"function is none, which disables {', '.join(shaping)}")
    return DiminishingReward(env, settings, observe)


def train_on(
    make_env: Callable[[], "ParallelEnv"],
    /,
    steps: float,
    envs: int = 16,
    seed: int | None = 0,
    device: Literal["cpu", "cuda"] = "cpu",
    *,
    on_progress: ProgressListener | None = None,
    **learner: Any,
) -> dict[Any, Policy]:
    """Train a deep learner on any PettingZoo environment. No run directory is written.

    Args:
        make_env: Returns a new `ParallelEnv` at each call.
        steps: The number of environment steps, summed over all copies.
        envs: The number of copies of the environment.
        seed: The random seed. None draws a fresh one.
        device: Where gradient steps are computed.
        on_progress: Is called after every step with the completed fraction, from 0 to 1.
        learner: The learner's settings, such as `algorithm="mappo"`.

    Returns:
        The frozen policy of each agent.
    """
    train_settings = parse_value(TrainSettings, {"steps": steps, "envs": envs})
    learner = upgrade_learner_settings(learner)
    learner_settings = parse_learner_settings(learner)
    unused_keys = ALGORITHMS[learner_settings.algorithm].find_unused_keys(learner_settings)
    for key, reason in unused_keys.items():
        if key in learner:
            raise UserError(f"{key} has no effect {reason}")
    require_dependencies(["pettingzoo", "torch"])
    from marl.adapters.external_training import train_external_env

    def report_progress(fraction: float) -> bool:
        if on_progress:
            on_progress(fraction)
        return True

    return train_external_env(
        make_env,
        learner_settings,
        step_count=train_settings.steps,
        env_count=train_settings.envs,
        seed=seed,
        device=parse_value(Device, device),
        progress_callback=report_progress,
    )


def _append_overrides(
    experiment: Experiment | StrPath, overrides: Iterable[AnyOverride]
) -> Experiment:
    if isinstance(experiment, Experiment):
        return Experiment(experiment.name, (*experiment.overrides, *overrides))
    return Experiment(os.fspath(experiment), tuple(overrides))


def _run_job(
    job_class: type[TrainingJob | EvaluationJob],
    experiment: Experiment | StrPath,
    overrides: Mapping[str, Any],
    output_directory: StrPath | None,
    on_progress: ProgressListener | None,
) -> Result:
    call_overrides = flatten_overrides(overrides)
    experiment = _append_overrides(experiment, call_overrides)
    job = job_class(experiment.name, experiment.overrides)
    # Like a file, an `Experiment` may serve other commands too, so its overrides are not checked.
    job.check_overrides(call_overrides)
    hooks = DEFAULT_HOOKS
    if on_progress is not None:
        hooks = JobHooks(track_progress=lambda _title: nullcontext(on_progress))
    run_directory = None if output_directory is None else Path(output_directory)
    result = cast(Result, job.run(run_directory, hooks))
    if result["interrupted"]:
        raise Interrupted(result)
    return result


def _load_checkpoint_policy(path: Path) -> Policy:
    metadata, parameters = load_checkpoint(path.expanduser())
    learner = metadata.learner
    if not (isinstance(learner, DeepSettings) or is_onnx_policy(metadata)):
        raise UserError(
            f"{path} is a policy of {learner.algorithm}, which needs its task; give its run "
            "directory and the robot's name"
        )
    require_dependencies(get_policy_libraries(metadata))
    return Policy(metadata, parameters)
