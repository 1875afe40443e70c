"""Placement and steering routines that several robot tasks share."""
