# find_package(fallow) gives fallow::task: the header that a plugin needs.
get_filename_component(fallow_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET fallow::task)
  add_library(fallow::task INTERFACE IMPORTED)
  set_target_properties(fallow::task PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${fallow_PREFIX}/include")
endif()
