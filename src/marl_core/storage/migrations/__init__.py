"""Upgrade resume state from version 1 (release 0.1.0), whose keys were attribute names.

`resume_state.read_state` applies the modules `*_state`. For settings, see `settings.migrations`.
"""
