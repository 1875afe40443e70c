"""Benchmarks of what the algorithms learn."""
