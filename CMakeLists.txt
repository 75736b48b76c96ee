cmake_minimum_required(VERSION 3.16)
project(spice_ros)

# Keeps --symlink-install from following, and warning of, the link spice_ros/config.
install(CODE "cmake_policy(SET CMP0009 NEW)")

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB interfaces CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" msg/*.msg srv/*.srv)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces}
  DEPENDENCIES builtin_interfaces geometry_msgs std_msgs)
if(TARGET ${PROJECT_NAME}__rosidl_generator_py)
  # It would export NumPy's headers, and CMake refuses those of a .venv/ in the source folder.
  set_property(TARGET ${PROJECT_NAME}__rosidl_generator_py PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
endif()

# rosidl has made the Python package, and before Lyrical ament_python_install_package cannot be
# called for it again, so our modules go beside its msg/ and srv/ as plain files.
ament_get_python_install_dir(python_dir)
install(DIRECTORY spice_ros/ DESTINATION "${python_dir}/${PROJECT_NAME}"
  PATTERN "__pycache__" EXCLUDE PATTERN "*.pyc" EXCLUDE PATTERN "config" EXCLUDE)
install(DIRECTORY config DESTINATION "${python_dir}/${PROJECT_NAME}")
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME} PATTERN "__pycache__" EXCLUDE)

foreach(program camera microphone parser play train)
  install(PROGRAMS scripts/launcher DESTINATION lib/${PROJECT_NAME} RENAME ${program})
endforeach()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
