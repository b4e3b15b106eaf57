add_executable(fallow
  main.c progress.c screen.c session.c show.c
  commands/agents.c commands/jobs.c commands/load.c commands/login.c commands/run.c
  deliver/deliver.c deliver/landing.c
  pool/client.c pool/embedded.c
  submit/command.c submit/feed.c submit/listing.c submit/names.c submit/ship.c submit/sources.c)
target_link_libraries(fallow PRIVATE wire PkgConfig::JANSSON)
install(TARGETS fallow)
