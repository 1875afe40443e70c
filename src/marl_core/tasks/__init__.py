"""The rules and observations of each task, computed over a batch of environments."""
