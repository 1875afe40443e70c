# Rock-paper-scissors. The policies of two WoLF-PHC learners converge to the mixed equilibrium.
# With learner.algorithm=phc they oscillate around it.
task: {name: matrix, game: rock_paper_scissors}
train: {steps: 1e6, eval_episodes: 10}
learner:
  algorithm: wolf_phc
  epsilon: 0.05
  learning_rate: 0.1
  schedule: harmonic
  half_life: 1e5
  step: 5e-5
robots:
  - {name: row, learner: {start: [0.8, 0.1, 0.1]}}
  - {name: column, learner: {start: [0.1, 0.8, 0.1]}}
