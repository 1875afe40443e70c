"""Communication between teammates (Tan, 1993): sightings, episodes and policies."""
