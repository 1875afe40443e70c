# Keepaway with Stone and Sutton's learner: SARSA(lambda), with separate tilings for each of the
# 13 state variables.
task: {name: keepaway}
train: {steps: 4e6, envs: 64}
learner:
  algorithm: sarsa_lambda
  action_repeat: 20
  gamma: 0.998
  epsilon: 0.05
  features:
    inputs: [K1-C, K1-K2, K1-K3, K1-T1, K1-T2, K2-C, K3-C, T1-C, T2-C, K2-T, K3-T, K2-K1-T, K3-K1-T]
    groups: each
    levels: 8
    tilings: 32
teams:
  takers: {max_speed: 0.07, policy: scripted}
robots:
  - {name: keeper1, team: keepers}
  - {name: keeper2, team: keepers}
  - {name: keeper3, team: keepers}
  - {name: taker1, team: takers}
  - {name: taker2, team: takers}
