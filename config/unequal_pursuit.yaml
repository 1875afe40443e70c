# Pursuit with one hunter that is faster than the prey and two that are slower. Each is rewarded
# for the captures that it makes, and diminishing reward reduces the difference between them.
task: {name: pursuit, guidance: 0.3}
train: {steps: 4e6, envs: 256}
learner: {algorithm: ippo, actions: behaviours, action_repeat: 5, gamma: 0.995}
shaping: {function: negative_step, window: 400, tau: 1}
robots:
  - {name: swift, team: hunters, max_speed: 0.22}
  - {name: brisk, team: hunters, max_speed: 0.13}
  - {name: steady, team: hunters, max_speed: 0.11}
  - {name: prey, team: prey, max_speed: 0.15, policy: scripted}
