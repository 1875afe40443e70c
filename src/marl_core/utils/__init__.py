"""Helpers that know nothing of tasks, learners or settings."""
