# Cliff walking. SARSA learns a safe path away from the edge. With learner.algorithm=q, the walker
# learns the shortest path, along the edge.
task: {name: cliff}
train: {steps: 1e5, eval_episodes: 10}
learner: {algorithm: sarsa, gamma: 1, learning_rate: 0.5, schedule: harmonic}
robots:
  - {name: walker}
