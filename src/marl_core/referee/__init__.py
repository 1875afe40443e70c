"""The referee, and what turns its state into observations and trajectory hashes."""
