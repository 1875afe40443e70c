"""Pursuit: hunters capture or track faster prey."""
