# Cooperative observation. Three robots with a short sensing range keep five moving targets in
# view.
task: {name: pursuit, observe: true, size: 5, sight: 0.8, obstacles: 0, sectors: 0}
train: {steps: 5e5, envs: 64}
learner: {algorithm: lazy_q}
teams:
  prey: {max_speed: 0.11, policy: scripted}
robots:
  - {name: watcher1, team: hunters}
  - {name: watcher2, team: hunters}
  - {name: watcher3, team: hunters}
  - {name: target1, team: prey}
  - {name: target2, team: prey}
  - {name: target3, team: prey}
  - {name: target4, team: prey}
  - {name: target5, team: prey}
