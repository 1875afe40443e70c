"""A training run that is stopped and resumed ends exactly as an uninterrupted one."""

import itertools
import os
import pickle
import shutil
import signal
from pathlib import Path

import pytest

from marl.training.training_run import train_experiment
from marl_core.loading.loader import load_experiment
from marl_core.storage.run_directory import create_run_directory
from support.algorithms import DEEP_ALGORITHMS
from support.commands import MARL_COMMAND, run_marl_json
from support.files import REPOSITORY_ROOT, count_episodes, read_directory_contents
from support.in_process import run_command, run_json
from support.processes import start_process, wait_until
from support.resume_checks import read_run_results
from support.tensorboard_events import read_points

SHORT_TRAINING = (
    "train.envs=8",
    "train.steps=4000",
    "task.episode_steps=70",
    "train.eval_episodes=2",
)
# With these, the replay buffer wraps around and the target network is updated.
SMALL_BUFFER = "learner.warmup=50 learner.buffer_size=1000 learner.target_every=30"
TRAINER_STATE = "train/state/the-training.safetensors"
ROBOT_STATE = "team/state/swift.safetensors"


def stop_after(call_count):
    """Return a progress callback that stops the run at its call number `call_count`."""
    call_numbers = itertools.count(1)
    return lambda _fraction: next(call_numbers) < call_count


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"foraging learner.algorithm={name}" for name in DEEP_ALGORITHMS),
        f"foraging {SMALL_BUFFER} runs=2 learner.action_repeat=3",
        "foraging policy=pretrained",
        "foraging learner.algorithm=ippo learner.actions=continuous learner.action_repeat=2",
        f"nest {SMALL_BUFFER} train.steps=4000 seed=1",
        "pursuit",
        "keepaway",
        "soccer teams.red.policy=self_play task.stuck_steps=10 task.goals=3",
    ],
)
def test_resumed_training_ends_with_the_same_parameters(arguments, device):
    name, *overrides = arguments.split()
    experiment = load_experiment(
        name, [*SHORT_TRAINING, "train.steps=16000", f"device={device}", *overrides]
    )
    reference_directory = create_run_directory(experiment, "train", Path("reference"))
    expected_result = train_experiment(experiment, reference_directory)
    directory = create_run_directory(experiment, "train", Path("resumed"))
    for call_count in (3, 104, 268):
        train_experiment(experiment, directory, stop_after(call_count))
    partial_results = read_run_results(directory)
    result = train_experiment(experiment, directory)
    assert read_run_results(directory) != partial_results
    assert read_run_results(directory) == read_run_results(reference_directory)
    assert result | {"steps_per_s": 0} == expected_result | {"steps_per_s": 0}


def test_the_command_resumes_training_after_ctrl_c_and_after_a_kill():
    overrides = (*SHORT_TRAINING, "train.steps=20000", "checkpoint_every=0.3", "report=false")
    arguments = ("train", "foraging", *overrides)
    expected_result = run_marl_json(*arguments, "--out", "reference")
    with start_process([*MARL_COMMAND, *arguments, "--out", "my run"]) as process:
        wait_until(lambda: count_episodes("my run") > 20)
        os.killpg(process.pid, signal.SIGSTOP)
        assert "is still running" in run_command("resume", "my run").stderr
        os.killpg(process.pid, signal.SIGINT)
        os.killpg(process.pid, signal.SIGCONT)
        assert "marl resume '" in process.communicate()[0]
    episode_count = count_episodes("my run")
    with start_process([*MARL_COMMAND, "resume", "my run"]):  # which kills it on exit
        wait_until(lambda: count_episodes("my run") > episode_count + 80)

    result = run_marl_json("resume", "my run")
    assert read_run_results("my run") == read_run_results("reference")
    assert (result["steps"], result["returns"]) == (20000, expected_result["returns"])
    assert not Path("my run/state").exists()
    points_by_step = read_points("my run")
    last_step = max(points_by_step)
    assert last_step == 71 * result["episodes"]
    assert {"return/swift", "team/total"} <= points_by_step[last_step].keys()

    finished_contents = read_directory_contents("my run")
    assert run_json("resume", "my run") == result
    assert read_directory_contents("my run") == finished_contents


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[-9] ^= 1
    path.write_bytes(content)


def write_pickle(path):
    path.write_bytes(pickle.dumps({}))


def overwrite_with_checkpoint(path):
    shutil.copy("team/checkpoints/swift.safetensors", path)


def replace_bytes(old, new):
    return lambda path: path.write_bytes(path.read_bytes().replace(old, new))


@pytest.mark.parametrize(
    ("file_name", "corrupt_file", "expected_message"),
    [
        (TRAINER_STATE, flip_bit, "is damaged"),
        (TRAINER_STATE, write_pickle, "is not a marl resume state"),
        (TRAINER_STATE, Path.unlink, "is missing"),
        (ROBOT_STATE, replace_bytes(b'version\\": 1', b'version\\": 9'), "format 9; upgrade marl"),
        (ROBOT_STATE, overwrite_with_checkpoint, "resume state"),
        (
            "team/run.json",
            replace_bytes(b'"version": 1', b'"version": 9'),
            "format 9; upgrade marl",
        ),
        ("team/run.json", replace_bytes(b"{", b"["), "is damaged"),
        ("team/episodes.csv", replace_bytes(b",", b";"), "comma-separated"),
        ("team/episodes.csv", replace_bytes(b"\n0,", b"\n7,"), "one row for each episode"),
        ("team/episodes.csv", replace_bytes(b"\n0,15,0,,0.0", b"\n0,15,0,,NaN"), "line 2: '0,15"),
        ("team/episodes.csv", Path.unlink, "one row for each episode"),
        ("team/experiment.yaml", replace_bytes(b"episodes: 4", b"episodes: 1"), "has changed"),
        ("train/experiment.yaml", replace_bytes(b"tau: 3.0", b"tau: 1.0"), "has changed"),
        ("team/footage.safetensors", flip_bit, "is damaged"),
    ],
)
def test_resume_names_an_unreadable_file_and_modifies_nothing(
    file_name, corrupt_file, expected_message
):
    shutil.copytree(
        REPOSITORY_ROOT / "test/stored/1",
        ".",
        ignore=shutil.ignore_patterns("archives"),
        dirs_exist_ok=True,
    )
    corrupt_file(Path(file_name))
    original_contents = read_directory_contents(".")
    completed = run_command("resume", Path(file_name).parts[0])
    assert (completed.returncode, completed.stderr.count("\n")) == (2, 1), completed.stderr
    assert file_name in completed.stderr
    assert expected_message in completed.stderr
    assert read_directory_contents(".") == original_contents
