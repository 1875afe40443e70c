# ROBOTIS TurtleBot3 Burger on Jazzy. Its base has no command timeout.
radius: 0.105
track: 0.16
wheel_radius: 0.033
mass: 1.0
max_speed: 0.22
max_turn: 2.84
acceleration: 1.0
scan_pose: [-0.032, 0, 0]
scan_stamp: end
scan_height: 0.182
height: 0.192
