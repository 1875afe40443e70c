"""Soccer: two teams score by pushing a ball into the goals."""
