"""The simulated worlds: the batched 2D twin, Gazebo, and the emulated lab."""
