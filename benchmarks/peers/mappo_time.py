"""marl's `mappo` on VMAS `navigation`: python mappo_time.py TARGET_RETURN SEED

It prints the seconds and the steps that it takes to reach that mean return.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch

# The environment's editable installation of marl may be that of another checkout.
sys.path.insert(0, str(Path(__file__).parents[2] / "src"))
sys.path.append(str(Path(__file__).parents[2] / "examples"))
import marl
from vmas_env import Vmas

SCENARIO_OPTIONS = {"max_steps": 100, "n_agents": 3, "shared_rew": False}  # as in BenchMARL
# Tuned on seeds 0 to 4. The environment count, the network and gamma are BenchMARL's tuned ones.
LEARNER_SETTINGS = {
    "algorithm": "mappo",
    "actions": "continuous",
    "shared": True,
    "gamma": 0.9,
    "rollout_length": 32,
    "minibatches": 8,
    "epochs": 3,
    "learning_rate": 7e-3,
    "action_std": 0.8,
}
ENV_COUNT = 120
MAX_STEP_COUNT = 150_000
ITERATIONS_PER_CHECK = SCENARIO_OPTIONS["max_steps"] + 1  # a reset takes one iteration


class ExitAtTargetReturn(Vmas):
    """As BenchMARL does, it averages the episodes that ended in each 100 steps of training."""

    def __init__(self, target_return):
        super().__init__("navigation", ENV_COUNT, **SCENARIO_OPTIONS)
        self._target_return = target_return

    def reset(self, seed=None, options=None):
        self._start_time = time.perf_counter()
        self._iteration_count = 0
        self._running_returns = np.zeros(ENV_COUNT)
        self._has_ended = np.zeros(ENV_COUNT, bool)
        self._episode_returns = []
        return super().reset(seed)

    def step(self, actions):
        result = super().step(actions)
        _, rewards, terminations, truncations, _ = result
        mean_rewards = np.mean(list(rewards.values()), axis=0)
        self._running_returns = np.where(self._has_ended, 0, self._running_returns + mean_rewards)
        self._has_ended = terminations["agent_0"] | truncations["agent_0"]
        self._episode_returns += self._running_returns[self._has_ended].tolist()
        self._iteration_count += 1
        if self._iteration_count % ITERATIONS_PER_CHECK == 0:
            if np.mean(self._episode_returns) >= self._target_return:
                print(time.perf_counter() - self._start_time, self._iteration_count * ENV_COUNT)
                sys.exit()
            self._episode_returns = []
        return result


def main(target_return: float, seed: int) -> None:
    torch.set_num_threads(1)
    marl.train_on(
        lambda: ExitAtTargetReturn(target_return), MAX_STEP_COUNT, seed=seed, **LEARNER_SETTINGS
    )
    print("inf", MAX_STEP_COUNT)  # the target was not reached


if __name__ == "__main__":
    main(target_return=float(sys.argv[1]), seed=int(sys.argv[2]))
