"""Tabular learners that plan with a known or an estimated model of the game."""
