add_library(base STATIC files.c hours.c input.c log.c paths.c text.c)
target_link_libraries(base PUBLIC PkgConfig::GLIB Threads::Threads)

add_library(base_config STATIC config.c)
target_link_libraries(base_config PUBLIC base PkgConfig::INIH)

add_library(base_sql STATIC sql.c)
target_link_libraries(base_sql PUBLIC base PkgConfig::SQLITE)

add_library(base_table STATIC table.c)
target_link_libraries(base_table PUBLIC base ${CSV_LIBRARY} m)
