"""The hardware checks that run in `marl doctor`, and when a robot is first armed.

They publish no command, so nothing moves. Each class subscribes in its constructor, and its check
methods evaluate the messages of the last `topic_monitor.WINDOW_DURATION_S` seconds.
"""
