"""A diverging learner, a full disk and a read-only directory lose nothing that was saved."""

import shlex
import subprocess

from support.commands import MARL_COMMAND
from support.files import read_directory_contents
from support.in_process import run_json
from support.resume_checks import check_divergence_keeps_finite_files

TRAIN_ARGUMENTS = (
    "train",
    "grid_soccer",
    "learner.algorithm=q",
    "train.steps=1e5",
    "checkpoint_every=0.1",
    "report=false",
)


def test_a_diverging_learner_stops_training_and_keeps_its_last_finite_state():
    check_divergence_keeps_finite_files("train", expected_state_file_count=1)


def run_with_small_disk(script):
    """Run a bash script with a 30 MB tmpfs at ./disk, and return its standard error."""
    script = f"mkdir disk; mount -t tmpfs -o size=30m tmpfs disk\n{script}"
    command = ["unshare", "-rm", "bash", "-ec", script]
    completed = subprocess.run(command, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stderr
    assert "Traceback" not in completed.stderr
    return completed.stderr


def test_training_that_ends_on_a_full_or_read_only_disk_resumes_to_the_same_policies():
    train_command = shlex.join([*MARL_COMMAND, *TRAIN_ARGUMENTS])
    stderr = run_with_small_disk(f"""
        {train_command} --out disk/run &
        until [ -e disk/run/checkpoints/red.safetensors ]; do sleep 0.01; done
        kill -STOP $!; cat /dev/zero > disk/filler || kill -CONT $!
        wait $! || echo "status $?" >&2
        rm disk/filler; cp -r disk/run after_full_disk
        mount -o remount,ro disk
        {shlex.join(MARL_COMMAND)} resume disk/run || echo "status $?" >&2
        {train_command} --out disk/other || echo "status $?" >&2
        cp -r disk/run run""")
    full_disk_errors, resume_errors, new_run_errors = stderr.split("\nstatus")[:3]
    assert "; continuing" in full_disk_errors
    assert "No space left on device" in full_disk_errors.splitlines()[-1]
    assert "Read-only file system" in resume_errors
    assert "cannot write to" in new_run_errors
    assert read_directory_contents("run") == read_directory_contents("after_full_disk")

    assert not run_json("resume", "run")["interrupted"]
    run_json(*TRAIN_ARGUMENTS, "--out", "reference")
    expected_checkpoints = read_directory_contents("reference/checkpoints")
    assert read_directory_contents("run/checkpoints") == expected_checkpoints
