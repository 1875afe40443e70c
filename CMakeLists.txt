cmake_minimum_required(VERSION 3.20)
project(marl)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)

# colcon stops at the first package.xml, so this package builds the ones below it.
add_subdirectory(src/marl_msgs)
add_subdirectory(src/marl_nodes)

foreach(package marl marl_core marl_nodes marl_sim)
  ament_python_install_package(${package} PACKAGE_DIR src/${package})
endforeach()
install(DIRECTORY config policies DESTINATION "${PYTHON_INSTALL_DIR}/marl_core/share")
install(DIRECTORY src/marl_msgs DESTINATION "${PYTHON_INSTALL_DIR}/marl_core/share/src")
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME})
install(PROGRAMS marl DESTINATION bin)

# `colcon test` runs the tests of the ROS integration against the installed packages.
# CONTRIBUTING.md describes the rest of the suite.
if(BUILD_TESTING)
  find_package(ament_cmake_pytest REQUIRED)
  set(pytest_options TIMEOUT 900 ENV PYTEST_ADDOPTS=--numprocesses=0)
  ament_add_pytest_test(unit_nodes test/unit/nodes ${pytest_options})
  ament_add_pytest_test(unit_bags test/unit/bags ${pytest_options})
  ament_add_pytest_test(node_start test/ros/test_node_start.py ${pytest_options}
    "MARL_NODE_DIRECTORY=${CMAKE_INSTALL_PREFIX}/lib/marl_nodes")
endif()

ament_package()
