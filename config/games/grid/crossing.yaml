# Four classifier systems learn to take turns at a crossing, without communication.
task: {name: crossing}
train: {steps: 50000, eval_episodes: 10}
learner: {algorithm: classifier, temperature: 5}
robots:
  - {name: top}
  - {name: right}
  - {name: bottom}
  - {name: left}
