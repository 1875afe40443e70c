# The first game of the diminishing-reward paper. In each round, `weak` moves once and `strong`
# twice.
task: {name: gathering}
train: {steps: 6e5, envs: 32, eval_episodes: 20}
learner:
  algorithm: dqn
  hidden: [32, 32]
  gamma: 0.95
  n_step: 1
  advantage_learning_alpha: 0
  batch_size: 16
  buffer_size: 20000
  update_every: 32
  epsilon: 0.01
shaping: {function: step, window: 5, tau: 6}
robots:
  - {name: weak}
  - {name: strong}
