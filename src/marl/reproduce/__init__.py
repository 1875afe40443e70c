"""`marl reproduce`: repeat published experiments, and compare with the published results."""
