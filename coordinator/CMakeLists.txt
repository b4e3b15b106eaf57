add_library(coord_store STATIC
  store/backup.c store/checkpoints.c store/control.c store/credentials.c store/faults.c store/files.c store/jobs.c
  store/members.c store/programs.c store/quotas.c store/results.c store/rounds.c store/rows.c store/shares.c store/store.c
  store/harvest.c store/neighbours.c store/passes.c store/pilots.c store/supply.c store/tasks.c)
target_link_libraries(coord_store PUBLIC base_sql wire)

add_executable(fallow-coordinator
  admin.c ask.c backup.c embedded.c events.c invite.c main.c options.c
  peers/access.c peers/agent.c peers/alias.c peers/damage.c peers/delivery.c peers/health.c peers/inspection.c
  peers/match.c peers/peer.c peers/query.c peers/reopening.c peers/request.c peers/rounds.c peers/service.c peers/submission.c peers/transfer.c
  peers/pilots.c peers/twin.c peers/validity.c
  queue/bars.c queue/blame.c queue/cargo.c queue/checkpoint.c queue/control.c queue/cost.c queue/gang.c queue/halt.c
  queue/job.c queue/planning.c queue/program.c queue/prospect.c queue/quota.c queue/recovery.c queue/result.c
  queue/share.c queue/task.c peers/week.c)
add_subdirectory(neighbours)
add_subdirectory(web)
target_link_libraries(fallow-coordinator PRIVATE coord_store sched_core PkgConfig::JANSSON)
target_link_libraries(fallow-coordinator PRIVATE base_config PkgConfig::SYSTEMD)
install(TARGETS fallow-coordinator)
