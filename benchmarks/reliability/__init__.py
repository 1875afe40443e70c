"""Benchmarks of long runs, crashes and safety."""
