# Littman's grid soccer. Episodes start in random states, so that the two Minimax-Q learners visit
# every state and become hard to exploit.
task: {name: grid_soccer, scatter: 1}
train: {steps: 3e6, eval_episodes: 20}
learner: {algorithm: minimax_q, gamma: 0.9, epsilon: 0.3, power: 0.8}
robots:
  - {name: blue}
  - {name: red}
