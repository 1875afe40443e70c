# The planar state of a robot or the ball, in the arena frame: origin at the centre, z up.
string name
float64 x         # m
float64 y         # m
float64 yaw       # rad
float64 vx        # m/s
float64 vy        # m/s
float64 yaw_rate  # rad/s
