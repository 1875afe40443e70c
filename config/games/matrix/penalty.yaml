# The penalty game: two joint actions are optimal, and miscoordination between them is penalised.
# Distributed Q-learning converges to one of them.
task: {name: matrix, game: penalty, penalty: -100}
train: {steps: 7500, eval_episodes: 10}
learner: {algorithm: distributed_q}
robots:
  - {name: row}
  - {name: column}
