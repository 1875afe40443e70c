"""Tabular learners that keep values of joint actions."""
