"""Results must not change unless a commit means them to.

    ./marl test test/golden -k algorithm-nash_q       # one case
    MARL_GOLDEN_EXACT=1 ./marl test test/golden       # also the hashes that depend on the CPU model
    MARL_GOLDEN_UPDATE=1 ./marl test test/golden      # rewrite golden.json

A commit that changes golden.json says why the results changed.
"""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import marl
from support.fingerprints import Fingerprint, check_fingerprint, is_portable
from support.in_process import run_json
from support.regression_cases import TRAINING_CASES

RECORDS_PATH = Path(__file__).with_name("golden.json")

SCRIPTED_EXPERIMENTS = ("foraging", "nest", "pursuit", "observation", "soccer", "keepaway")
PRETRAINED_EXPERIMENTS = (
    *("foraging", "gathering", "hunter_prey", "keepaway", "mixed", "nest", "pursuit", "soccer"),
    "unequal_pursuit",
)
GAME_EXPERIMENTS = (
    *("chain_world", "chicken", "cliff", "crossing", "gathering", "grid_game", "grid_soccer"),
    *("hunter_grid", "hunter_prey", "narrow_soccer", "opt_in"),
)
EVALUATION_CASES = [
    *((name, "scripted") for name in SCRIPTED_EXPERIMENTS),
    *((name, "random") for name in (*SCRIPTED_EXPERIMENTS, *GAME_EXPERIMENTS)),
    *((name, "pretrained") for name in PRETRAINED_EXPERIMENTS),
]


@pytest.fixture
def case(request):
    """The key in golden.json: the test's name without its prefix."""
    return request.node.name.removeprefix("test_")


@pytest.mark.parametrize(("experiment", "policy"), EVALUATION_CASES)
def test_evaluation(case, experiment, policy):
    result = marl.evaluate(
        experiment,
        policy=policy,
        world="twin",
        episodes=3,
        report=False,
        task={"episode_steps": 300},
    )
    fingerprint = Fingerprint(is_portable(result["run"]))
    fingerprint.add_result(result)
    fingerprint.add_run_directory(result["run"])
    check_fingerprint(fingerprint, RECORDS_PATH, case)


@pytest.mark.parametrize("arguments", TRAINING_CASES.values(), ids=TRAINING_CASES)
def test_training(case, arguments):
    result = run_json("train", *arguments.split(), "report=false", "--out", "run")
    fingerprint = Fingerprint(is_portable("run"))
    fingerprint.add_result(result)
    fingerprint.add_run_directory("run")
    check_fingerprint(fingerprint, RECORDS_PATH, case)


@pytest.mark.parametrize("experiment", ["foraging", "pursuit", "soccer", "gathering", "grid_game"])
def test_parallel_env(case, experiment):
    env = marl.parallel_env(experiment, task={"episode_steps": 43})
    generator = np.random.default_rng(0)
    fingerprint = Fingerprint(portable=experiment in GAME_EXPERIMENTS)
    env.reset(seed=3)
    for _ in range(120):
        if not env.agents:
            for agent, observation in env.reset()[0].items():
                fingerprint.add_array(f"reset.{agent}", observation)
        actions = {agent: sample_action(env.action_space(agent), generator) for agent in env.agents}
        observations, rewards, terminations, truncations, _ = env.step(actions)
        for agent, observation in observations.items():
            fingerprint.add_array(f"observation.{agent}", observation)
            fingerprint.add_array(f"reward.{agent}", float(rewards[agent]))
            fingerprint.add_array(f"done.{agent}", [terminations[agent], truncations[agent]])
    env.close()
    check_fingerprint(fingerprint, RECORDS_PATH, case)


def sample_action(space, generator):
    """Sample without `space.sample`, whose algorithm may change with Gymnasium's version."""
    if space.shape:
        return generator.uniform(-1, 1, space.shape).astype(np.float32)
    return int(generator.integers(space.n))


TRAIN_ON_CASES = {
    "dqn": {"algorithm": "dqn", "batch": 8, "warmup": 10, "replay": 64},
    "qmix": {"algorithm": "qmix", "batch": 8, "warmup": 10, "replay": 64},
    "ippo": {"algorithm": "ippo", "rollout": 7},
    "mappo_continuous": {"algorithm": "mappo", "rollout": 7, "actions": "continuous"},
}


@pytest.mark.parametrize("learner", TRAIN_ON_CASES.values(), ids=TRAIN_ON_CASES)
def test_train_on(case, learner):
    actions = learner.get("actions", "primitives")

    def make_env():
        return marl.parallel_env(
            "foraging",
            task={"episode_steps": 30},
            learner={"algorithm": "ippo", "actions": actions},
        )

    policies = marl.train_on(make_env, steps=300, envs=2, seed=1, hidden=[6], **learner)
    fingerprint = Fingerprint(portable=False)
    for agent, policy in policies.items():
        policy.save(f"{agent}.safetensors")
        for key, array in sorted(load_file(f"{agent}.safetensors").items()):
            fingerprint.add_array(f"{agent}:{key}", array)
    check_fingerprint(fingerprint, RECORDS_PATH, case)
