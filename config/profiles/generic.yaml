# A template for a round differential-drive robot. Copy this file, enter your robot's measurements,
# and set `profile: my_robot.yaml`. docs/settings.md gives the unit of each key.
radius: 0.15
track: 0.24
wheel_radius: 0.04
mass: 2.0
max_speed: 0.3
max_turn: 2.0
acceleration: 0.8
cmd_vel: cmd_vel
stamped: true
reliable: true
odom: odom
scan: scan
scan_pose: [0, 0, 0]
scan_stamp: start
scan_height: 0.15
height: 0.16
command_timeout: false
reflexes: false
backup_limit: false
emergency_stop: null
