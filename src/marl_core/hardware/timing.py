"""The control period and the input timeout that the world and the drivers share.

The world node publishes all robots' poses in marl_msgs/Floor. Each robot's driver node filters its
velocity commands, and reports its status in marl_msgs/Report.
"""

# The period of a driver's commands, and of the world's Floor messages.
CONTROL_PERIOD_S = 0.05
# The age above which an action, a pose or a report must not be used.
STALE_TIMEOUT_S = 0.35
