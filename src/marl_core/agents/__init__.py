"""Robots' agents: from a task's observation to a command, with a policy and perhaps a learner."""
