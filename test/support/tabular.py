"""Train tabular learners in the test's process, or feed them single steps."""

import itertools
from pathlib import Path

import numpy as np

from marl.training import multi_seed
from marl.training.training_run import train_experiment
from marl_core.env.agent_features import append_agent_features
from marl_core.learners.registry import ALGORITHMS
from marl_core.learners.spec import LearnerSpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.loading.loader import load_experiment
from marl_core.storage.checkpoint import load_checkpoint
from marl_core.storage.run_directory import create_run_directory
from marl_core.tasks.registry import get_task_spec
from support.algorithms import CLASSIC_ALGORITHMS

# Each is a shipped experiment in which one algorithm forages, with any overrides.
ROBOT_EXPERIMENTS = [
    *(name for name in CLASSIC_ALGORITHMS if not ALGORITHMS[name].tabular_traits.requires_model),
    "minimax_dqn",
    "q learner.features=kanerva",
    "minimax_q learner.features=fuzzy",
    "jal learner.features=tiles",
    "fuzzy_q learner.actions=continuous learner.action_repeat=4",
    "rq learner.r_actions=[{'when':[carrying],'do':[centre]},{'do':[nearest_food]}]",
]
# The learner settings with which an algorithm begins to update within a very short run.
SHORT_WARM_UP_SETTINGS = {"vqql": {"features": {"samples": 8}}, "minimax_dqn": {"warmup": 0}}


def train_run(output_directory, name, *overrides, interruptions=()):
    """Train to the end, after one partial session for each step count in `interruptions`."""
    experiment = load_experiment(name, [*overrides, "train.eval_episodes=2"])
    run_directory = create_run_directory(experiment, "train", Path(output_directory))
    for step_count in interruptions:
        train_experiment(experiment, run_directory, _create_stop_callback(step_count))
    return train_experiment(experiment, run_directory)


def _create_stop_callback(call_count):
    call_numbers = itertools.count(1)
    return lambda _progress: next(call_numbers) < call_count


def read_checkpoint_bytes(run_directory):
    """Return the bytes of each array, by name, of each checkpoint in the order of robot names."""
    paths = sorted(Path(run_directory).glob("checkpoints/*"))
    assert paths
    return [
        {name: array.tobytes() for name, array in load_checkpoint(path)[1].items()}
        for path in paths
    ]


def train_and_evaluate(name, *overrides):
    """Train one seed on the twin, and return each robot's mean evaluation return."""
    experiment = load_experiment(name, ["world=twin", "train.eval_episodes=20", *overrides])
    return multi_seed.evaluate_returns(experiment, multi_seed.train_seeds(experiment, [7]))[0]


class ManualLearner:
    """A learner for one robot in one environment, whose steps come from the test.

    Attributes:
        learner: The learner of the experiment's first robot.
        tables: Its tables, without the model axis.
        metrics: The result of its latest `learn` call.
    """

    def __init__(self, experiment_name, robot_count=1, **settings):
        experiment = load_experiment(
            experiment_name, [f"learner={settings}", f"robots={robot_count}"]
        )
        task_spec = get_task_spec(experiment)
        self._observation_spec = append_agent_features(task_spec.observation)
        spec = LearnerSpec(
            seeds=(0,),
            robot_indices=(0,),
            env_count=1,
            observation_size=self._observation_spec.size,
            action_count=task_spec.actions[0].size,
            total_steps=1,
            task_spec=task_spec,
        )
        self.learner = ALGORITHMS[settings["algorithm"]](experiment.robots[0].learner, spec)
        self.tables = {name: table[0] for name, table in self.learner.tables.items()}
        self.metrics = {}
        self._timestep = AgentTimeStep.allocate(
            spec, joint_action_count=robot_count, joint_reward_count=robot_count
        )

    def step(
        self,
        step,
        features=None,
        *,
        reward=0.0,
        guidance=0.0,
        executed_action=0,
        terminated=False,
        uniform_samples=(0.9, 0.5),
    ):
        """Act on and learn from one step, and return the action. Unnamed features are 0."""
        timestep = self._timestep
        timestep.observations[:] = 0
        for name, value in (features or {}).items():
            timestep.observations[..., self._observation_spec.get_index(name)] = value
        timestep.step[:] = step
        timestep.raw_rewards[:] = reward
        timestep.guidance[:] = guidance
        timestep.rewards[:] = reward + guidance
        timestep.executed_actions[:] = executed_action
        timestep.joint_actions[:] = executed_action
        timestep.terminated[:] = terminated
        timestep.uniform_samples[:] = uniform_samples
        timestep.shared_rng_keys[:] += np.uint64(1)
        action = self.learner.policy.act(timestep).copy()
        self.metrics = self.learner.learn(timestep)
        return action.squeeze()
