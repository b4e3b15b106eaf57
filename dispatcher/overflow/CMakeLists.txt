target_sources(fallow PRIVATE batch.c command.c fleet.c line.c options.c roll.c)
target_link_libraries(fallow PRIVATE base_config)
