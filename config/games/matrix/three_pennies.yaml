# Three-player matching pennies, with three algorithms. The first two players win by matching the
# next player, and the third by differing from the first.
task: {name: matrix, game: three_pennies}
train: {steps: 20000, eval_episodes: 10}
learner: {algorithm: q}
robots:
  - {name: first}
  - {name: second, learner: {algorithm: jal}}
  - {name: third, learner: {algorithm: fictitious_play}}
