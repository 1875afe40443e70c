# The climbing game: the optimal joint action is adjacent to two large penalties. Hysteretic
# Q-learning still converges to it.
task: {name: matrix, game: climbing}
train: {steps: 7500, eval_episodes: 10}
learner:
  algorithm: hysteretic_q
  exploration: boltzmann
  temperature: 5000
  temperature_decay: 0.99
robots:
  - {name: row}
  - {name: column}
