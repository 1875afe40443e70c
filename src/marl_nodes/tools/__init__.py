"""The ROS side of the operator commands: `marl arm`, `stop`, `doctor` and `security`."""
