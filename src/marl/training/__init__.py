"""Training and evaluation in one process, without ROS."""
