"""The `world` node and its components. Start with node.py and stepper.py."""
