add_library(coord_store STATIC
  store/checkpoints.c store/files.c store/jobs.c store/members.c store/programs.c store/results.c
  store/shares.c store/store.c store/tasks.c)
target_sources(coord_store PRIVATE store/credentials.c store/quotas.c)
target_sources(coord_store PRIVATE store/control.c store/rows.c)
target_sources(coord_store PRIVATE store/faults.c)
target_link_libraries(coord_store PUBLIC base_sql wire)

add_executable(fallow-coordinator
  embedded.c invite.c main.c
  peers/agent.c peers/delivery.c peers/match.c peers/peer.c peers/query.c peers/request.c
  peers/submission.c peers/transfer.c
  queue/cargo.c queue/checkpoint.c queue/cost.c queue/job.c queue/planning.c queue/program.c queue/prospect.c
  queue/result.c queue/share.c queue/task.c)
target_sources(fallow-coordinator PRIVATE peers/inspection.c peers/reopening.c queue/control.c)
target_sources(fallow-coordinator PRIVATE queue/bars.c)
target_sources(fallow-coordinator PRIVATE
  peers/damage.c peers/health.c queue/blame.c queue/halt.c queue/recovery.c)
target_link_libraries(fallow-coordinator PRIVATE coord_store sched_core)
target_sources(fallow-coordinator PRIVATE admin.c ask.c peers/access.c queue/quota.c)
target_link_libraries(fallow-coordinator PRIVATE PkgConfig::JANSSON)
install(TARGETS fallow-coordinator)
