"""Learners that generalise over continuous observations without a neural network."""
