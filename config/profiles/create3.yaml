# iRobot Create 3 with no added sensors. It takes Twist, and has no lidar.
radius: 0.171
track: 0.233
wheel_radius: 0.03575
mass: 3.3
max_speed: 0.306
max_turn: 1.9
acceleration: 0.9
stamped: false
scan: null
height: 0.093
command_timeout: true
reflexes: true
backup_limit: true
emergency_stop: e_stop
