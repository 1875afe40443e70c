"""The typed settings of an experiment. They are plain data, and import no task or learner."""
