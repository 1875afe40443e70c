# Clearpath TurtleBot 4 on Jazzy. Its lidar is mounted at a yaw of 90 degrees.
radius: 0.171
track: 0.233
wheel_radius: 0.03575
mass: 3.9
max_speed: 0.306
max_turn: 1.9
acceleration: 0.9
scan_pose: [-0.04, 0, 1.5708]
scan_height: 0.193
height: 0.351
command_timeout: true
reflexes: true
backup_limit: true
emergency_stop: e_stop
