"""The physical constants that the twin (the built-in 2D simulator) and the Gazebo models share."""

# Robots
REFERENCE_RADIUS = 0.105  # m, of a TurtleBot3 Burger; the tasks' default sizes are for it
TYRE_FRICTION = 0.6  # the friction coefficient between a tyre and the floor
WHEEL_MASS_FRACTION = 0.03  # of the robot's mass, in each wheel
BODY_INERTIA_FACTOR = 0.272  # the body's moment of inertia, over mass times radius squared
CASTER_OFFSET_FRACTION = 0.81  # a caster's distance from the axle, over the robot's radius

# The ball, which is a solid sphere
BALL_RADIUS = 0.05  # m
BALL_MASS = 0.05  # kg
BALL_RESTITUTION = 0.8
MIN_BOUNCE_SPEED = 0.1  # m/s; a slower rebound is dropped, as in Gazebo's solver
ROLLING_MASS_FACTOR = 1.4  # the effective mass of a rolling ball, over its mass
ROLLING_DRAG = 0.15  # 1/s: the deceleration that is proportional to speed
ROLLING_DECELERATION = 0.015  # m/s^2: the constant deceleration

CONTACT_HEIGHT = BALL_RADIUS  # m; bodies touch at the ball's centre, so no contact lifts the ball
