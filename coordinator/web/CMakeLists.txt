target_sources(fallow-coordinator PRIVATE
  assets.c capacity.c census.c harvest.c http.c httpd.c jobs.c login.c metrics.c routes.c start.c)
target_include_directories(fallow-coordinator SYSTEM PRIVATE ${HTTPD_INCLUDE_DIRS})
target_link_libraries(fallow-coordinator PRIVATE view ${CMAKE_DL_LIBS})

file(GLOB pages CONFIGURE_DEPENDS pages/*)
set_source_files_properties(assets.c TARGET_DIRECTORY fallow-coordinator PROPERTIES
  OBJECT_DEPENDS "${pages}" COMPILE_DEFINITIONS PAGES_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/pages")
