"""Plans, starts and supervises the processes of a team, for `marl team` and `ros2 launch`."""
