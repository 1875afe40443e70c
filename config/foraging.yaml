# A fast and a slow robot compete for a fixed supply of food. Diminishing reward makes the fast
# robot leave some for the slow one.
task: {name: foraging}
learner: {algorithm: dqn}
shaping: {function: negative_step, window: 360, tau: 3, tau_range: [1, 6]}
robots:
  - {name: swift, max_speed: 0.22}
  - {name: steady, max_speed: 0.11}
