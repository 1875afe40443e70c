"""The contracts that every task and learner must satisfy. `marl check` tests an experiment.

A contract takes an experiment's settings. It raises a `MarlError` if it is violated, and returns
the reason if it does not apply. Its name is public, and states the property that it tests.

The contracts run on the twin (the built-in 2D simulator). A run is one seed's part of the batch.
The messages name members of the task: `judge` computes its rewards, `behave` runs its built-in
controllers, and `KEPT` lists the attributes of its resume state. `judge` writes into `verdict`, and
`streams` has each environment's random number generator state. The referee applies the task's
rules. A frozen policy neither explores nor learns.
"""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from marl.training.evaluation import evaluate_experiment
from marl.training.experiment_runner import ExperimentRunner, create_runner
from marl.training.multi_seed import evaluate_episodes, train_seeds
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.agents.resolved_policy import PolicyKind
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.env.episode_result import EpisodeResult
from marl_core.env.timestep import TimeStep
from marl_core.errors import MarlError
from marl_core.scene.arena import WALL_NORMAL_X, WALL_NORMAL_Y, WALL_OFFSET, YAW, Arena
from marl_core.settings.experiment import ExperimentSettings, RobotSettings
from marl_core.storage import resume_state
from marl_core.tasks.registry import get_task_spec
from marl_core.utils.jit import Array
from marl_core.utils.state import flatten_state
from marl_core.validation import derive_experiment

# These sizes are enough for learners to update and for episodes to end.
ENV_COUNT = 8
STEP_COUNT = 400
MAX_EPISODE_STEPS = 150
RULES_ENV_COUNT = 64  # more environments sample more start poses
COMPARED_EPISODE_COUNT = 3
OBSERVATION_TOLERANCE = 1e-5  # NumPy's vectorized functions may round by batch size
REQUIRED_STANDARD_ERRORS = 3  # by which the learned return must exceed the random one


class ContractViolation(MarlError):
    """A task or a learner violates a contract. The message says how to correct it."""


def rules_are_sound(experiment: ExperimentSettings) -> None:
    """Robots start apart and inside the arena. Observations, rewards and commands are finite."""
    task_spec = get_task_spec(experiment)
    # A finite Markov game has no scripted policy.
    policies = ("random",) if task_spec.markov_game else ("random", "scripted")
    for policy in policies:
        runner = _create_frozen_runner(_shorten_episodes(experiment, policy), RULES_ENV_COUNT)
        timestep = runner.env.timestep
        for step_index in range(STEP_COUNT):
            previous_potential = timestep.potential.copy()
            runner.step()  # the agents reject observations and rewards that are not finite
            if step_index == 0 and task_spec.has_physics:
                _check_start_poses(task_spec.arena, runner.env.referee.poses)
            _check_guidance(timestep, previous_potential, task_spec.uses_potential)
            if not np.isfinite(runner.actions.commands).all():
                raise ContractViolation("`behave` returned a command that is not finite")


def episodes_repeat(experiment: ExperimentSettings) -> None:
    """An episode depends only on the seed and its index, whatever the batch size."""
    experiment = _shorten_episodes(experiment, "random")
    single_results, single_observations = _play_episodes(experiment, env_count=1)
    batch_results, batch_observations = _play_episodes(experiment, COMPARED_EPISODE_COUNT)
    # A result's hash covers only the robots and the ball. Other task state shows in observations.
    if single_results != batch_results or not np.allclose(
        single_observations, batch_observations, atol=OBSERVATION_TOLERANCE
    ):
        raise ContractViolation(
            "draw every random number from `streams`, and make `reset` reinitialize all state of "
            "the selected environments"
        )


def runs_are_independent(experiment: ExperimentSettings) -> None:
    """A seed learns the same parameters, whichever other seed is in its batch."""
    experiment = _shorten_episodes(experiment)
    runners = [_create_training_runner(experiment, seeds) for seeds in ((0, 2), (1, 2))]
    for runner in runners:
        _run_steps(runner)
    if not _are_last_runs_equal(*runners):
        raise ContractViolation(
            "keep each run's parameters separate, and draw random numbers from "
            "`timestep.uniform_samples` or `spec.seeds`"
        )


def training_resumes(experiment: ExperimentSettings) -> None:
    """A training that is saved and restored ends as if it had never stopped."""
    experiment = _shorten_episodes(experiment)
    original = _create_training_runner(experiment)
    restored = _create_training_runner(experiment)
    _run_steps(original)
    with tempfile.TemporaryDirectory(prefix="marl-") as temporary_directory:
        state_path = Path(temporary_directory) / "state"
        resume_state.FORMAT.save(state_path, {}, flatten_state(original))
        resume_state.restore_state(restored, state_path)
    _run_steps(original)
    _run_steps(restored)
    if not _are_last_runs_equal(original, restored):
        raise ContractViolation(
            "name every attribute that changes in the task's `KEPT`, or return it from the "
            "`state_dict` of the learner or its policy"
        )


def policies_survive_saving(experiment: ExperimentSettings) -> None:
    """A frozen policy returns the parameters that it was given, even after it has acted."""
    experiment = _shorten_episodes(experiment)
    trained = _create_training_runner(experiment)
    _run_steps(trained)
    saved_parameters = {
        robot_index: trained.get_parameters(0, robot_index)
        for robot_index in trained.list_parameterized_robots()
    }
    frozen = _create_frozen_runner(experiment, ENV_COUNT)
    for robot_index, parameters in saved_parameters.items():
        copies = {name: array.copy() for name, array in parameters.items()}
        frozen.set_parameters(0, robot_index, copies)
    _run_steps(frozen)
    for robot_index, parameters in saved_parameters.items():
        frozen_parameters = frozen.get_parameters(0, robot_index)
        if not frozen_parameters or not _is_subset(frozen_parameters, parameters):
            raise ContractViolation(
                "`set_parameters` must restore all that `get_parameters` returns, and only "
                "`learn` may change it"
            )


def learning_beats_chance(experiment: ExperimentSettings) -> str | None:
    """After `train.steps`, the learning team scores significantly more than random play."""
    policies = resolve_policies(experiment, "train")
    learner_indices = [policy.robot_index for policy in policies if policy.is_learning]
    team_name = experiment.robots[learner_indices[0]].team
    team_indices = [
        index for index in learner_indices if experiment.robots[index].team == team_name
    ]
    game = get_task_spec(experiment).markov_game
    if game and not game.rewards[..., team_indices].sum(-1).any():
        return "the learners' rewards sum to 0 under every policy"

    # Opponents that improve at the same rate would hide the team's progress.
    self_play_indices = [
        policy.robot_index for policy in policies if policy.kind is PolicyKind.SELF_PLAY
    ]
    opponent_indices = {*learner_indices, *self_play_indices}.difference(team_indices)
    experiment = _derive_twin_experiment(
        experiment, robots=_assign_random_policy(experiment, opponent_indices)
    )
    trained = train_seeds(experiment, [experiment.seed])
    (episodes,) = evaluate_episodes(experiment, trained)
    team_returns = np.array([episode.returns for episode in episodes])[:, team_indices].sum(1)

    random_experiment = _derive_twin_experiment(
        experiment, robots=_assign_random_policy(experiment, team_indices), episodes=len(episodes)
    )
    random_returns = evaluate_experiment(random_experiment)["returns"]
    random_return = sum(random_returns[experiment.robot_names[index]] for index in team_indices)
    standard_error = team_returns.std() * np.sqrt(2 / len(episodes))  # of the difference
    is_significant = team_returns.mean() > random_return + REQUIRED_STANDARD_ERRORS * standard_error
    if not is_significant:
        raise ContractViolation(
            f"the learners' mean return is {team_returns.mean():.3g}, and that of random play is "
            f"{random_return:.3g}"
        )
    return None


CONTRACTS: tuple[Callable[[ExperimentSettings], str | None], ...] = (
    rules_are_sound,
    episodes_repeat,
    runs_are_independent,
    training_resumes,
    policies_survive_saving,
    learning_beats_chance,
)


def check_contracts(experiment: ExperimentSettings) -> None:
    """Test every contract, and print its status. An error in a plugin keeps its traceback.

    Raises:
        MarlError: At least one contract is violated.
    """
    violation_count = 0
    for contract in CONTRACTS:
        try:
            skip_reason = contract(experiment)
        except MarlError as error:
            print(f"FAILED  {contract.__name__}: {error}", flush=True)
            violation_count += 1
            continue
        if skip_reason:
            print(f"skipped {contract.__name__}: {skip_reason}", flush=True)
        else:
            print(f"ok      {contract.__name__}", flush=True)
    if violation_count:
        raise MarlError(f"{violation_count} of {len(CONTRACTS)} contracts are violated")


def _derive_twin_experiment(experiment: ExperimentSettings, **changes: Any) -> ExperimentSettings:
    return derive_experiment(
        experiment, world="twin", gui=False, real_time_factor=0, runs=1, **changes
    )


def _shorten_episodes(experiment: ExperimentSettings, policy: str = "") -> ExperimentSettings:
    """Return the experiment on the twin with short episodes and, if given, one policy for all."""
    episode_steps = min(get_task_spec(experiment).max_episode_steps, MAX_EPISODE_STEPS)
    robots = [robot.replace(policy=policy or robot.policy) for robot in experiment.robots]
    return _derive_twin_experiment(experiment, task={"episode_steps": episode_steps}, robots=robots)


def _assign_random_policy(
    experiment: ExperimentSettings, robot_indices: Collection[int]
) -> list[RobotSettings]:
    """Return the experiment's robots, with the random policy for those in `robot_indices`."""
    return [
        robot.replace(policy="random") if index in robot_indices else robot
        for index, robot in enumerate(experiment.robots)
    ]


def _create_training_runner(
    experiment: ExperimentSettings, seeds: tuple[int, ...] = (0,)
) -> ExperimentRunner:
    spec = RolloutSpec(seeds, ENV_COUNT, total_steps=2 * STEP_COUNT, is_training=True)
    return create_runner(experiment, resolve_policies(experiment, "train"), spec)


def _create_frozen_runner(
    experiment: ExperimentSettings, env_count: int, hash_trajectories: bool = False
) -> ExperimentRunner:
    policies = resolve_policies(experiment, "eval")
    spec = RolloutSpec(seeds=(0,), env_count=env_count)
    return create_runner(experiment, policies, spec, hash_trajectories=hash_trajectories)


def _run_steps(runner: ExperimentRunner) -> None:
    for _ in range(STEP_COUNT):
        runner.step()


def _play_episodes(
    experiment: ExperimentSettings, env_count: int
) -> tuple[list[EpisodeResult], Array]:
    """Play the first episodes in a batch of `env_count` environments.

    Returns:
        Their results in the order of their indices, and their concatenated observations
        [steps, robots, features].
    """
    runner = _create_frozen_runner(experiment, env_count, hash_trajectories=True)
    timestep = runner.env.timestep
    episode_indices = range(COMPARED_EPISODE_COUNT)
    results: dict[int, EpisodeResult] = {}
    observations: dict[int, list[Array]] = defaultdict(list)
    while not all(index in results for index in episode_indices):
        for _, result in runner.step():
            results[result.episode] = result
        for episode_index, features in zip(
            timestep.episode.tolist(), timestep.features, strict=True
        ):
            observations[episode_index].append(features.copy())
    return (
        [results[index] for index in episode_indices],
        np.concatenate([observations[index] for index in episode_indices]),
    )


def _is_subset(parameters: dict[str, Array], reference: dict[str, Array]) -> bool:
    """Return whether each array in `parameters` equals that of the same name in `reference`."""
    return all(np.array_equal(array, reference[name]) for name, array in parameters.items())


def _are_last_runs_equal(first: ExperimentRunner, second: ExperimentRunner) -> bool:
    """Return whether the two runners' last seeds have the same returns and parameters."""
    first_returns = first.env.referee.returns[-ENV_COUNT:]
    if not np.array_equal(first_returns, second.env.referee.returns[-ENV_COUNT:]):
        return False
    run_index = len(first.spec.seeds) - 1
    return all(
        _is_subset(first.get_parameters(run_index, index), second.get_parameters(run_index, index))
        for index in first.list_parameterized_robots()
    )


def _check_start_poses(arena: Arena, poses: Array) -> None:
    """Raise `ContractViolation` if robots overlap each other or a wall.

    `poses` is [envs, bodies, 3]: x and y in metres, and yaw. The robots are the first bodies.
    """
    radii = arena.robot_radii
    positions = poses[:, : len(radii), :YAW]  # [envs, robots, 2]: x and y
    distances = np.linalg.norm(positions[:, :, None] - positions[:, None], axis=-1)
    is_separated = (distances >= radii + radii[:, None]) | np.eye(len(radii), dtype=bool)
    if not is_separated.all():
        raise ContractViolation("`reset` placed robots so that they overlap")
    wall_normals = arena.walls[:, WALL_NORMAL_X : WALL_NORMAL_Y + 1]
    wall_offsets = arena.walls[:, WALL_OFFSET]
    if not (positions @ wall_normals.T + radii[:, None] <= wall_offsets).all():
        raise ContractViolation("`reset` placed a robot outside the arena")


def _check_guidance(timestep: TimeStep, previous_potential: Array, uses_potential: bool) -> None:
    """Raise `ContractViolation` if the guidance or the potential contradicts `uses_potential`.

    The guidance is the task's shaping reward: with `uses_potential`, the change in the potential.
    A ROS message has one field for both, so a task sets either the guidance or the potential.
    """
    if uses_potential:
        is_first_step = (timestep.step == 0)[:, None]
        expected_guidance = timestep.potential - np.where(is_first_step, 0, previous_potential)
        if not np.allclose(timestep.guidance, expected_guidance):
            raise ContractViolation(
                "`judge` sets `verdict.guidance`, which requires `uses_potential = False`"
            )
    elif timestep.potential.any():
        raise ContractViolation(
            "`judge` sets `verdict.potential`, which requires `uses_potential = True`"
        )
