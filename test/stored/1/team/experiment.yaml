version: 1
task: {name: foraging, episode_steps: 15, sight: 3.0, sectors: 8, size: null, food: null,
  refill_steps: 210, reach: null, nest: false, guidance: 0.3}
world: twin
seed: 0
episodes: 4
runs: 1
policy: untrained
learn: true
record: true
split_mb: 256.0
from_bag: null
checkpoint_every: 30.0
gui: false
real_time_factor: 2.0
start_timeout: 180.0
step_timeout: 20.0
train: {steps: 4000000, envs: 128, randomise: true, pool: 8, eval_episodes: 100}
learner:
  algorithm: dqn
  actions: primitives
  hold: 1
  gamma: 0.98
  impatience: 0.05
  team_reward: false
  hidden: [4]
  rate: 0.001
  shared: false
  n_step: 5
  gap: 0.8
  batch: 8
  replay: 200000
  warmup: 10
  update_every: 4
  target_every: 100
  epsilon: 0.03
  explore: 0.2
  caution: 0.1
shaping:
  function: negative_step
  window: 10
  tau: 3.0
  tau_range: [1.0, 6.0]
profile:
  radius: 0.105
  track: 0.16
  wheel_radius: 0.033
  mass: 1.0
  max_speed: 0.22
  max_turn: 2.84
  acceleration: 1.0
  cmd_vel: cmd_vel
  stamped: true
  reliable: true
  odom: odom
  scan: scan
  scan_pose: [-0.032, 0.0, 0.0]
floor:
  poses: mocap
  mocap: /vrpn_mocap/{name}/pose
  up: z
  origin: [0.0, 0.0, 0.0]
  drift: 0.01
  ranges: poses
  margin: 0.03
  walls: null
  contact_speed: null
  reaction: 0.25
  lag: 0.05
  homing_timeout: 60.0
  onboard: null
emulator:
  delay: 0.03
  noise: 0.002
  loss: 0.01
  drift: 0.005
  walls: true
  clutter: []
teams: {}
robots:
- name: swift
  team: foragers
  max_speed: 0.22
  profile: {}
  policy: null
  start: null
  address: null
  learner: {}
  shaping: {}
- name: steady
  team: foragers
  max_speed: 0.11
  profile: {}
  policy: null
  start: null
  address: null
  learner: {algorithm: hysteretic_dqn, hysteresis: 0.7}
  shaping: {}
