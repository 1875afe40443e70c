"""Finds or installs a Python with ROS 2, Gazebo and torch.

This package runs before any dependency is installed, so it uses only the standard library of
Python 3.10. Cache directories are named by fingerprints of the lock files and the message sources,
and never of this code.
"""
