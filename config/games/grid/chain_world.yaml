# A chain with a small reward near the start and a large one at the far end. Uncertainty about the
# values drives the Bayesian learners to explore as far as the large reward.
task: {name: chain_world}
train: {steps: 10000, eval_episodes: 10}
learner: {algorithm: bayesian, gamma: 0.99, prior_std: 30}
robots:
  - {name: first}
  - {name: second}
