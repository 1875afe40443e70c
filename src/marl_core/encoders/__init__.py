"""Encoders, which map an observation to weighted rows of a table."""
