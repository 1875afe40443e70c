"""The nodes that load the experiment: world, referee, learner, recorder and emulator."""
