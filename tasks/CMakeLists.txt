# The plugin interface and the plugins. The build folder has the layout of an installation, so that both serve
# `fallow plugin new`.
add_library(task_interface INTERFACE)
target_include_directories(task_interface INTERFACE include)

function(fallow_add_plugin name)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES
    PREFIX "" C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/fallow)
  target_link_libraries(${name} PRIVATE task_interface m)
  install(TARGETS ${name} DESTINATION lib/fallow)
endfunction()

fallow_add_plugin(ep ep/ep.c)
fallow_add_plugin(pi pi/pi.c)
add_subdirectory(md)

# Only so that it is compiled and linted with the rest.
add_library(template OBJECT template/template.c)
target_link_libraries(template PRIVATE task_interface)

configure_file(include/fallow/task.h ${PROJECT_BINARY_DIR}/include/fallow/task.h COPYONLY)
configure_file(fallow.pc.in ${PROJECT_BINARY_DIR}/share/pkgconfig/fallow.pc @ONLY)
configure_file(fallow-config.cmake ${PROJECT_BINARY_DIR}/share/cmake/fallow/fallow-config.cmake COPYONLY)
foreach(file template.c CMakeLists.txt)
  configure_file(template/${file} ${PROJECT_BINARY_DIR}/share/fallow/template/${file} COPYONLY)
endforeach()
install(DIRECTORY include ${PROJECT_BINARY_DIR}/share DESTINATION .)
