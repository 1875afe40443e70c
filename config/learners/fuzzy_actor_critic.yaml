# A fuzzy actor-critic on foraging with a nest, for two robots.
task: {name: foraging, nest: true}
train: {steps: 5e5, envs: 64}
learner: {algorithm: fuzzy_actor_critic, gamma: 0.99, learning_rate: 0.25}
robots: [{name: swift, max_speed: 0.22}, {name: steady, max_speed: 0.11}]
