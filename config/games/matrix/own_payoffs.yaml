# A template for a custom matrix game. task.payoffs is either one array for all players, as here,
# or an array under each robot's name.
task:
  name: matrix
  payoffs:
    - [8, -20, 0]
    - [0, 3, 3]
train: {steps: 2000, eval_episodes: 10}
learner: {algorithm: team_q, epsilon: 0.3}
robots:
  - {name: row}
  - {name: column, learner: {algorithm: friend_q}}
