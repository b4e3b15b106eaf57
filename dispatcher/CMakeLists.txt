add_library(disp_deliver STATIC screen.c show.c deliver/bookmark.c deliver/deliver.c deliver/landing.c)
target_sources(disp_deliver PRIVATE deliver/logbook.c)
target_sources(disp_deliver PRIVATE deliver/ledger.c)
target_sources(disp_deliver PRIVATE deliver/joining.c)
target_link_libraries(disp_deliver PUBLIC wire_format PkgConfig::JANSSON m)

add_executable(fallow
  submit/libraries.c submit/survey.c
  main.c progress.c session.c
  commands/agents.c commands/jobs.c commands/load.c commands/login.c commands/owner.c commands/run.c
  commands/forecast.c forecast/moment.c forecast/picture.c forecast/score.c forecast/trace.c
  commands/estimate.c estimate/log.c estimate/replay.c estimate/scatter.c
  commands/sim.c simulate/job.c simulate/pool.c simulate/report.c simulate/schedule.c
  commands/plan.c commands/share.c dry_run.c prospect.c submit/quote.c
  draw/gantt.c draw/gantt_svg.c draw/gantt_text.c draw/svg.c
  pool/client.c pool/desk.c pool/embedded.c
  submit/elf.c submit/needs.c submit/programs.c
  submit/command.c submit/feed.c submit/listing.c submit/names.c submit/ship.c submit/sources.c)
target_sources(fallow PRIVATE commands/logout.c)
target_sources(fallow PRIVATE
  commands/control.c commands/logs.c commands/results.c commands/retry.c pool/visit.c)
target_sources(fallow PRIVATE commands/parallel.c submit/params.c submit/range.c submit/resume.c)
target_sources(fallow PRIVATE submit/halt.c)
target_link_libraries(fallow PRIVATE base_table disp_deliver sched_core sim wire PkgConfig::ELF)
target_sources(fallow PRIVATE submit/software.c submit/stock.c)
install(TARGETS fallow)
