# The game of chicken. A correlated equilibrium gives each player 5.25, and the mixed Nash
# equilibrium 4.67.
task: {name: matrix, game: chicken}
train: {steps: 2000, eval_episodes: 10}
learner: {algorithm: correlated_q, epsilon: 0.5}
robots:
  - {name: row}
  - {name: column}
