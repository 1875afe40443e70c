# Matching pennies. EXORL learns to exploit a fixed opponent that plays heads with probability 0.8.
task: {name: matrix, game: matching_pennies}
train: {steps: 10000, eval_episodes: 10}
learner: {algorithm: exorl}
robots:
  - {name: row}
  - {name: column, learner: {algorithm: phc, start: [0.8, 0.2], step: 0, epsilon: 0}}
