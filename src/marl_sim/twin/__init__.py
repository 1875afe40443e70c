"""The twin: a fast, batched 2D simulator that is calibrated against Gazebo."""
