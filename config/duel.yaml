# One-against-one soccer. Both robots learn Minimax-Q over fuzzy sets, with mixed strategies over
# three behaviours.
task: {name: soccer}
train: {steps: 4e6}
learner:
  algorithm: minimax_q
  features: fuzzy
  behaviours: [go_to_ball, shoot, defend]
  action_repeat: 20
  epsilon: 0.3
robots: [{name: blue}, {name: red}]
