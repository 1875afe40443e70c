"""An OpenSpiel learner on its `markov_soccer`: python open_spiel_rate.py ALGORITHM

It prints the steps per CPU second.
"""

import sys
import time
import warnings

from open_spiel.python import rl_environment
from open_spiel.python.algorithms import tabular_multiagent_qlearner, tabular_qlearner, wolf_phc

SAMPLE_DURATION_S = 2
PLAYER_COUNT = 2
ACTION_COUNT = 5


def create_agent(algorithm: str, player_index: int):
    if algorithm == "q":
        return tabular_qlearner.QLearner(player_index, ACTION_COUNT)
    if algorithm == "wolf_phc":
        return wolf_phc.WoLFPHC(player_index, ACTION_COUNT)
    if algorithm == "correlated_q":
        solver = tabular_multiagent_qlearner.CorrelatedEqSolver()
        action_counts = [ACTION_COUNT] * PLAYER_COUNT
        return tabular_multiagent_qlearner.MultiagentQLearner(
            player_index, PLAYER_COUNT, action_counts, solver
        )
    raise ValueError(f"unknown algorithm {algorithm!r}")


def measure_rate(algorithm: str) -> float:
    env = rl_environment.Environment("markov_soccer")
    agents = [create_agent(algorithm, player_index) for player_index in range(PLAYER_COUNT)]
    start_time = time.process_time()
    elapsed_s = 0.0
    step_count = 0
    while elapsed_s < SAMPLE_DURATION_S:
        timestep = env.reset()
        actions = [None] * PLAYER_COUNT
        while True:
            if algorithm == "correlated_q":  # which also observes the joint action
                outputs = [agent.step(timestep, actions) for agent in agents]
            else:
                outputs = [agent.step(timestep) for agent in agents]
            if timestep.last():
                break
            actions = [output.action for output in outputs]
            timestep = env.step(actions)
            step_count += 1
        elapsed_s = time.process_time() - start_time
    return step_count / elapsed_s


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(measure_rate(sys.argv[1]))
