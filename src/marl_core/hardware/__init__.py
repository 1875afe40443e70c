"""Control of physical robots, without ROS.

- `perception` turns motion capture, odometry and laser scans into poses and points.
- `safety` decides which velocity a driver may send to its base.
- `reset` drives the robots to their start poses between episodes.

All times are seconds on the monotonic clock. `v` is a forward speed in m/s and `w` a turn rate in
rad/s. A driver imports every module except `reset`, `driver_config_builder` and
`override_counter`, and must not load numba, pydantic or torch.
"""
