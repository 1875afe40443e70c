"""Off-policy deep learners, which share one implementation of deep Q-learning."""
