# Hu and Wellman's first grid game, with Nash-Q as in their paper. task.game=2 and task.game=3
# select the other two.
task: {name: grid_game, game: 1, scatter: 1}
train: {steps: 40000, eval_episodes: 10}
learner: {algorithm: nash_q, gamma: 0.99, epsilon: 1, power: 1}
robots:
  - {name: first}
  - {name: second}
