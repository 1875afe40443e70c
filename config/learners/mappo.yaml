# MAPPO on foraging with a nest, for two robots.
task: {name: foraging, nest: true}
train: {steps: 5e5, envs: 64}
learner: {algorithm: mappo, actions: behaviours, action_repeat: 10}
robots: [{name: swift, max_speed: 0.22}, {name: steady, max_speed: 0.11}]
