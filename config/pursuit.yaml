# Three hunters learn to catch a faster prey. teams.prey.policy may be scripted (evasive), random
# or untrained.
task: {name: pursuit}
train: {steps: 2.4e7, envs: 256}
learner:
  algorithm: mappo
  actions: continuous
  hidden: [128, 64]
  shared: true
  epochs: 3
  team_reward: true
  action_repeat: 5
  gamma: 0.995
  gae_lambda: 0.7
teams:
  hunters: {max_speed: 0.16}
  prey: {max_speed: 0.22, policy: scripted}
robots:
  - {name: hunter1, team: hunters}
  - {name: hunter2, team: hunters}
  - {name: hunter3, team: hunters}
  - {name: prey, team: prey}
