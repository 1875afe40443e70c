cmake_minimum_required(VERSION 3.20)
project(marl_nodes NONE)

find_package(ament_cmake REQUIRED)

# The root package installs the Python code. These scripts are for `ros2 run marl_nodes NAME`,
# and their names are the keys of EXECUTABLES in launcher/executables.py.
foreach(executable world referee learner recorder driver supervisor emulator)
  configure_file(node.in ${executable} @ONLY
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  install(PROGRAMS "${CMAKE_CURRENT_BINARY_DIR}/${executable}" DESTINATION lib/${PROJECT_NAME})
endforeach()

ament_package()
