"""Keepaway: three keepers hold a ball against two takers."""
