# An example with a task, a learner and a robot from the plugin files in this directory.
plugins: [beacon.py, linear_q.py, rover.py]
task: {name: beacon, episode_steps: 300, sectors: 0}
learner: {algorithm: linear_q, action_repeat: 5, gamma: 0.98, learning_rate: 0.05}
profile: rover
train: {steps: 5e5, envs: 32}
robots: 2
