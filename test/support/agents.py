"""Build agents and runners, and read their checkpoints, in the test's process."""

from pathlib import Path

from marl.training.experiment_runner import create_runner
from marl_core.agents.agent import Agent
from marl_core.agents.policy_resolver import resolve_policies, resolve_policy
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.storage.checkpoint import load_checkpoint
from marl_core.tasks.registry import get_task_spec

FULL_COMMUNICATION = (
    "communication.sightings=true",
    "communication.episodes=true",
    "communication.policies=experts",
)


def create_node_agent(experiment, total_steps=10_000, is_real_time=False):
    """Return the agent that robot 0 has in its learner node."""
    task_spec = get_task_spec(experiment)
    resolved_policy = resolve_policy(experiment, task_spec, 0, "team")
    rollout_spec = RolloutSpec((0,), 1, total_steps, is_real_time=is_real_time)
    return Agent(experiment, task_spec, [resolved_policy], rollout_spec)


def create_training_runner(experiment, env_count=1, total_steps=99, **options):
    rollout_spec = RolloutSpec((0,), env_count, total_steps, is_training=True)
    return create_runner(experiment, resolve_policies(experiment, "train"), rollout_spec, **options)


def create_evaluation_runner(experiment, env_count=1):
    rollout_spec = RolloutSpec((0,), env_count)
    return create_runner(experiment, resolve_policies(experiment, "eval"), rollout_spec)


def read_checkpoint_bytes(run_directory):
    """Return the bytes of every array, for each of a run's checkpoints."""
    paths = sorted(Path(run_directory).glob("checkpoints/*"))
    assert paths
    parameter_sets = [load_checkpoint(path)[1] for path in paths]
    return [{key: array.tobytes() for key, array in arrays.items()} for arrays in parameter_sets]
