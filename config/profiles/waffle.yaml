# ROBOTIS TurtleBot3 Waffle and Waffle Pi on Jazzy. Their base has no command timeout.
radius: 0.22
track: 0.287
wheel_radius: 0.033
mass: 1.8
max_speed: 0.26
max_turn: 1.82
acceleration: 1.0
scan_pose: [-0.064, 0, 0]
scan_stamp: end
scan_height: 0.132
height: 0.141
