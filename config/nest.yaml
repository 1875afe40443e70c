# Foraging with a nest: food is rewarded only when a robot has carried it to the nest.
task: {name: foraging, nest: true}
learner: {algorithm: dqn, gamma: 0.99}
robots:
  - {name: swift, max_speed: 0.22}
  - {name: steady, max_speed: 0.11}
