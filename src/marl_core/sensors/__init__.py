"""Sensors that compute observations from the state of the bodies."""
