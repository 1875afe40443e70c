<?xml version="1.0"?>
<package format="3">
  <name>marl</name>
  <version>0.2.0</version>
  <description>Multi-robot learning for ROS 2 and Gazebo.</description>
  <maintainer email="maintainers@marl.example">The marl maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>
  <buildtool_depend>rosidl_default_generators</buildtool_depend>
  <depend>builtin_interfaces</depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-yaml</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>rosidl_default_runtime</exec_depend>
  <exec_depend>rsync</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>
  <!-- A robot needs no simulator. For one, run rosdep with MARL_SIMULATION=1. -->
  <exec_depend condition="$MARL_SIMULATION == 1">gz_sim_vendor</exec_depend>
  <exec_depend condition="$MARL_SIMULATION == 1">ros_gz_bridge</exec_depend>
  <test_depend>ament_cmake_pytest</test_depend>
  <!-- The other Python libraries, also those of the tests, come from pip: see docs/install.md. -->

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
