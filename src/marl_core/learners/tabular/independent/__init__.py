"""Tabular learners that observe neither the actions nor the rewards of other robots."""
