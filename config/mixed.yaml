# Foraging with a different algorithm for each robot or pair. The vdn pair and the qmix pair each
# learn one joint value function.
task: {name: foraging}
train: {steps: 2e6}
robots:
  - {name: vdn1, learner: {algorithm: vdn}}
  - {name: vdn2, learner: {algorithm: vdn}}
  - {name: qmix1, learner: {algorithm: qmix}}
  - {name: qmix2, learner: {algorithm: qmix}}
  - {name: hysteretic, learner: {algorithm: hysteretic_dqn}}
  - {name: ppo, learner: {algorithm: ippo, action_repeat: 3}}
