"""Foraging: robots collect a limited supply of food."""
