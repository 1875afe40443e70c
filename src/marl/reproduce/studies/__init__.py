"""One module for each study. Each defines `STUDY`."""
