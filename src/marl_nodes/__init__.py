"""The ROS 2 nodes of a team, their launcher, and the operator's tools."""

# A node that has this environment variable exits when the process with that id has exited.
LAUNCHER_PID_VARIABLE = "MARL_LAUNCHER_PID"
# Enough to discover all participants of a ROS domain, since each announces itself every 3 s.
DISCOVERY_DURATION_S = 3.3
