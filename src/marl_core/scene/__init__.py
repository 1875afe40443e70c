"""The arena, and the geometry and dynamics of the bodies in it."""
