"""The safety filter that stands between a policy and a base, and its monitors."""
