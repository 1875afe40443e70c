# Learner -> world, when a learner that runs on its robot's computer exits.
string run
uint8[] data  # the contents of checkpoints/ROBOT.safetensors; empty if the learner has never acted
