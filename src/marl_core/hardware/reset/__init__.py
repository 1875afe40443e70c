"""Episode resets for physical robots, which cannot be teleported to their start poses."""
