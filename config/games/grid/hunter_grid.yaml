# Tan's two hunters on a grid. Try communication.sightings=true, communication.episodes=true or
# communication.policies=average.
task: {name: hunter_grid}
learner:
  algorithm: q
  learning_rate: 0.8
  exploration: boltzmann
  temperature: 0.4
  features: {awareness: 0}
robots: [{name: hunter1}, {name: hunter2}]
