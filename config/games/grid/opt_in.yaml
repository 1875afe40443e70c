# Two players choose whether to pay the cost of learning to coordinate. That is optimal at
# learner.gamma=0.9, and not at 0.85.
task: {name: opt_in}
train: {steps: 1000, eval_episodes: 10}
learner: {algorithm: coordination_vi, gamma: 0.9}
robots:
  - {name: first}
  - {name: second}
