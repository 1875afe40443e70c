"""Specs and plain data that describe an environment to policies and learners."""
