"""Grid and matrix games from the literature. They have no physics."""
