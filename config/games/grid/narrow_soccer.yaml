# Greenwald and Hall's grid soccer. Red needs a mixed strategy to get the ball past blue.
task: {name: narrow_soccer, scatter: 1}
train: {steps: 2e5, eval_episodes: 10}
learner: {algorithm: foe_q, epsilon: 1, power: 0.9}
robots:
  - {name: blue}
  - {name: red}
