"""Learners with neural networks. They train with torch, and their policies act with NumPy."""
