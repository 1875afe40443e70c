"""The files of a run: settings, checkpoints, resume state, metadata and recordings."""
