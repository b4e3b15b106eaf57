set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_executable(spawn-loop spawn_loop.c)
add_executable(workload workload.c)
target_link_libraries(workload PRIVATE base)
