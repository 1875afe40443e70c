"""Read, write and check rosbag2 bags, without ROS."""
