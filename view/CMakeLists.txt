add_library(view STATIC agent.c attempts.c gantt.c job.c json.c prospect.c)
target_link_libraries(view PUBLIC wire_format PkgConfig::JANSSON m)
