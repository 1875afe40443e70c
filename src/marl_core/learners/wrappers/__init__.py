"""Wrappers that turn several environment steps into one transition of a learner."""
