"""The jobs behind the commands and the Python API: training, evaluation, teams and resuming."""
