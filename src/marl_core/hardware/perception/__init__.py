"""Pose estimation and laser scan geometry for physical robots."""
