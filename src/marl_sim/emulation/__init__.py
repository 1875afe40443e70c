"""Emulated hardware: Gazebo robots with the firmware, sensors and faults of physical ones."""
