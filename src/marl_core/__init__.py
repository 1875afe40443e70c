"""Settings, tasks, learners, agents and stored formats. Nothing here needs ROS or Gazebo."""
