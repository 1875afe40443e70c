"""Learners whose table rows are fuzzy rules."""
