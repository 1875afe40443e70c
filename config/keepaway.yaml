# Keepaway. Three keepers learn when to hold the ball and where to pass it, against two scripted
# takers.
task: {name: keepaway}
train: {steps: 1.2e7, envs: 256}
learner:
  algorithm: ippo
  actions: behaviours
  shared: true
  action_repeat: 20
  gamma: 0.998
  epochs: 4
teams:
  takers: {max_speed: 0.07, policy: scripted}
robots:
  - {name: keeper1, team: keepers}
  - {name: keeper2, team: keepers}
  - {name: keeper3, team: keepers}
  - {name: taker1, team: takers}
  - {name: taker2, team: takers}
