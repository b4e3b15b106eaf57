add_subdirectory(jsdl)

add_library(disp_deliver STATIC
  screen.c show.c
  deliver/bookmark.c deliver/deliver.c deliver/joining.c deliver/landing.c deliver/ledger.c deliver/logbook.c
  deliver/traffic.c)
target_link_libraries(disp_deliver PUBLIC view)

add_library(disp_client STATIC pool/client.c pool/embedded.c)
target_link_libraries(disp_client PUBLIC disp_deliver wire)

add_executable(fallow-top top/main.c top/terminal.c top/view.c)
target_link_libraries(fallow-top PRIVATE disp_client PkgConfig::NCURSES)

add_executable(fallow
  dry_run.c main.c progress.c
  commands/agents.c commands/control.c commands/dashboard.c commands/doctor.c commands/estimate.c
  commands/forecast.c commands/jobs.c commands/load.c commands/login.c commands/logout.c commands/logs.c
  commands/map.c commands/mpirun.c commands/owner.c commands/parallel.c commands/plan.c commands/plugin.c
  commands/results.c commands/retry.c commands/run.c commands/run_options.c commands/share.c commands/sim.c
  commands/top.c
  doctor/machine.c doctor/pool.c
  draw/gantt_svg.c draw/gantt_text.c draw/svg.c
  estimate/log.c estimate/replay.c estimate/scatter.c
  forecast/moment.c forecast/picture.c forecast/score.c forecast/trace.c
  map/hosts.c map/input.c
  plugin/background.c plugin/calls.c plugin/courier.c plugin/guard.c plugin/job.c plugin/library.c
  plugin/offer.c plugin/record.c plugin/rounds.c
  pool/desk.c pool/visit.c
  session/delivering.c session/leaving.c session/session.c session/submitting.c
  simulate/job.c simulate/pool.c simulate/program.c simulate/report.c simulate/schedule.c
  submit/command.c submit/elf.c submit/feed.c submit/halt.c submit/jsdl.c submit/libraries.c submit/listing.c
  submit/names.c submit/needs.c submit/outside.c submit/packer.c submit/params.c submit/programs.c
  submit/quote.c submit/range.c submit/resume.c submit/sharing.c submit/ship.c submit/software.c
  submit/sources.c submit/stock.c submit/survey.c)
target_link_libraries(fallow PRIVATE base_table disp_client map sched_core sim wire PkgConfig::ELF)
install(TARGETS fallow fallow-top)
add_subdirectory(overflow)
