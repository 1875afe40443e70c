"""Read what a report needs of one run from its bag. Nothing here imports a plugin.

The referee is the object that applies a task's rules, and so computes the rewards. `bodies` has the
poses and velocities of the robots and the ball. The bag's manifest has the run's settings.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from marl.report.run_data import RunData, compute_scores
from marl_core.bags import verify
from marl_core.bags.step_reader import MissingManifestError, StepReader
from marl_core.bags.step_sorter import RecordedStep
from marl_core.env.episode_result import EpisodeResult
from marl_core.errors import UserError
from marl_core.referee.referee import Referee
from marl_core.storage.task_description import advise_plugin_option
from marl_core.storage.trajectory_recording import TrajectoryRecorder, TrajectoryRecording

StepResults = Iterator[tuple[RecordedStep, EpisodeResult | None]]
"""Each step of a bag, with the result of the episode if the step ends one."""


def read_bag(path: Path, name: str) -> RunData:
    """Score a bag by the task's rules or, without the task's plugin, by its recorded rewards.

    `name` labels the run in the report.
    """
    try:
        reader = StepReader(path)
    except MissingManifestError as error:
        raise UserError(f"{error}; report on the run's directory instead") from error
    experiment = reader.experiment
    task = reader.task_info

    recording: TrajectoryRecording
    if experiment.is_task_registered:
        referee = verify.create_referee(reader)
        recording = TrajectoryRecorder(referee, experiment.episodes)
        step_results = _replay_states(reader, referee, recording)
        plugin_note = ""
    else:
        recording = TrajectoryRecording(task, experiment.episodes)
        step_results = _read_observations(reader, recording)
        # `is_known` means that the bag stores the task's description, which a heat map needs.
        omitted = "replay" if task.is_known else "replay or heat map"
        plugin_note = f"no {omitted}, because {advise_plugin_option(experiment)}"
    episodes = _collect_episodes(reader, step_results)
    reader.warn_about_omissions()
    dropped_steps = reader.count_dropped_steps()

    return RunData(
        name=name,
        command="bag",
        experiment=experiment,
        task_description=task,
        episodes=episodes,
        scores=compute_scores(experiment, task, episodes),
        recording=recording,
        is_finished=len(episodes) == experiment.episodes,
        policy_digest=reader.policy_digest,
        dropped_note=dropped_steps.format_message() if dropped_steps.total else "",
        plugin_note=plugin_note,
    )


def _collect_episodes(reader: StepReader, step_results: StepResults) -> list[EpisodeResult]:
    """Return the complete episodes, and tell `reader` how many steps the others had."""
    episodes: dict[int, EpisodeResult] = {}
    step_counts: Counter[int] = Counter()
    for step, result in step_results:
        step_counts[step.episode] += 1
        if result:
            actions = [reader.get_action(step, name) for name in reader.experiment.robot_names]
            # A robot reports a stall if it stayed idle for too long while the task expected motion.
            stalled = any(action and action.stalled for action in actions)
            episodes[step.episode] = result._replace(stalled=stalled)
    incomplete_episodes = step_counts.keys() - episodes.keys()
    reader.incomplete_count = sum(step_counts[episode] for episode in incomplete_episodes)
    return list(episodes.values())


def _replay_states(
    reader: StepReader, referee: Referee, recorder: TrajectoryRecorder
) -> StepResults:
    """Apply the task's rules to the recorded states."""
    for step, bodies in verify.replay_states(reader, referee):
        result = None
        if bodies is not None:  # None if the step cannot be replayed
            if step.step == 0:
                recorder.discard_unfinished_episode()
            recorder.record_step(bodies)
            if referee.timestep.terminated[0] or referee.timestep.truncated[0]:
                result = referee.get_episode_result(0)
        yield step, result


def _read_observations(reader: StepReader, recording: TrajectoryRecording) -> StepResults:
    """Take the returns from the observations that the referee published."""
    winners = reader.read_winners()
    for step in reader.read_steps():
        if step.step == 0:
            recording.discard_unfinished_episode()
        if reader.task_info.is_known and (state := reader.get_state(step)):
            positions = np.reshape([(body.x, body.y) for body in state.bodies], (1, -1, 2))
            recording.count_positions(positions, np.array([step.episode]))
        observations = [
            reader.get_observation(step, name) for name in reader.experiment.robot_names
        ]
        result = None
        if all(observations) and (observations[0].terminated or observations[0].truncated):
            recording.finish_episode(step.episode)
            returns = [observation.reward_so_far for observation in observations]
            winner = winners.get((step.run, step.episode), "")
            result = EpisodeResult(step.episode, step.step, returns, sha256="", winner=winner)
        yield step, result
