# The second game of the diminishing-reward paper. In each round, `weak` moves once and `strong`
# twice.
task: {name: hunter_prey}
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
  learning_rate: 0.003
  epsilon: 0.1
  exploration_fraction: 0.8
shaping: {function: negative_step, window: 10, tau: 4}
robots:
  - {name: weak}
  - {name: strong}
