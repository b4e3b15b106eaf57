cmake_minimum_required(VERSION 3.16)
set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "")
project(template C)
find_package(fallow REQUIRED HINTS "@PREFIX@")

add_library(plugin MODULE template.c)
target_link_libraries(plugin PRIVATE fallow::task m)
set_target_properties(plugin PROPERTIES OUTPUT_NAME template PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR})
