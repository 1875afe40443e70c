# Matching pennies. The policies of two WoLF-PHC learners converge to the mixed equilibrium. With
# learner.algorithm=phc they oscillate around it.
task: {name: matrix, game: matching_pennies}
train: {steps: 1e6, eval_episodes: 10}
learner:
  algorithm: wolf_phc
  epsilon: 0.05
  learning_rate: 0.01
  schedule: harmonic
  half_life: 1e6
  step: 5e-5
robots:
  - {name: row, learner: {start: [0.8, 0.2]}}
  - {name: column}
