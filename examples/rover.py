"""An example robot plugin: its geometry and limits in SI units, and the topics of its base."""

from marl.extend import Profile, register

ROVER = Profile(
    radius=0.12,
    track=0.18,
    wheel_radius=0.035,
    mass=1.5,
    max_speed=0.25,
    max_turn=2.5,
    acceleration=1.0,
    cmd_vel="base/cmd_vel",
    stamped=False,
)

register("rover", ROVER)
