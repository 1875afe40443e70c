"""Code that several test modules share. All of it drives the real programs."""
