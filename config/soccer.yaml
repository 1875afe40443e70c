# Two-against-two soccer. Blue learns, and red is scripted. Try robots=6 or
# teams.red.policy=self_play.
task: {name: soccer}
train: {steps: 2e7, envs: 256}
learner:
  algorithm: mappo
  actions: behaviours
  shared: true
  epochs: 3
  action_repeat: 5
  gamma: 0.998
  idle_penalty: 0.01
teams:
  red: {policy: scripted}
robots:
  - {name: blue1, team: blue}
  - {name: blue2, team: blue}
  - {name: red1, team: red}
  - {name: red2, team: red}
