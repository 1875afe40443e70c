"""On-policy deep learners, which share one implementation of PPO."""
