"""Load an experiment from a file and overrides, and report the settings that have no effect."""
