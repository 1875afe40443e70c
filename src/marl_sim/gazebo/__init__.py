"""Gazebo Jetty or Harmonic, either in this process or behind `ros_gz_bridge`."""
