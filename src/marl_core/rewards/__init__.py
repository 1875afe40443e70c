"""Terms that a robot adds to its task's reward, or applies to it, before it learns."""
