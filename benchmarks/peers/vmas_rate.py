"""A VMAS scenario with 4 agents and random actions: python vmas_rate.py SCENARIO ENV_COUNT

It prints three samples of the steps per CPU second.
"""

import sys
import time

import torch
import vmas

STEP_COUNT = 100
SAMPLE_COUNT = 3
SCENARIO_OPTIONS = {
    "navigation": {"n_agents": 4},  # each has 12 lidar rays
    "football": {"n_blue_agents": 2, "n_red_agents": 2, "ai_red_agents": False},
}


def main(scenario: str, env_count: int) -> None:
    torch.set_num_threads(1)
    env = vmas.make_env(scenario, env_count, seed=0, **SCENARIO_OPTIONS[scenario])
    actions = [env.get_random_actions() for _ in range(STEP_COUNT)]
    rates = []
    with torch.no_grad():
        for _ in range(1 + SAMPLE_COUNT):
            start_time = time.process_time()
            for step_actions in actions:
                env.step(step_actions)
            rates.append(env_count * STEP_COUNT / (time.process_time() - start_time))
    print(*rates[1:])  # the first is a warm-up


if __name__ == "__main__":
    main(scenario=sys.argv[1], env_count=int(sys.argv[2]))
