add_library(agent_recorder STATIC worker/recorder.c)
target_link_libraries(agent_recorder PUBLIC base sched_core)

add_library(agent_outlook STATIC outlook/gauge.c outlook/refresh.c outlook/unowned.c)
target_link_libraries(agent_outlook PUBLIC base sched_core)

add_executable(fallow-agentd
  enrol.c main.c options.c state.c
  keeper/cgroup.c keeper/gate.c keeper/keeper.c keeper/logind.c keeper/spawn.c keeper/surroundings.c
  keeper/usage.c keeper/warden.c keeper/watch.c
  meter/meter.c meter/probe.c meter/stat.c
  worker/attempt.c worker/cache.c worker/cell.c worker/checkpoint.c worker/facts.c worker/history.c
  worker/limits.c worker/mesh.c worker/outlook.c worker/owner.c worker/parting.c worker/software.c worker/speed.c
  worker/spool.c worker/tenure.c worker/terms.c worker/uplink.c worker/worker.c)
target_link_libraries(fallow-agentd PRIVATE
  agent_outlook agent_recorder base_config base_sql probe sched_core wire PkgConfig::SYSTEMD)

# A program of its own, so that a cell holds none of the agent's memory and starts without its libraries.
add_executable(fallow-cell
  cell/appends.c cell/bundles.c cell/collect.c cell/fences.c cell/folder.c cell/host.c cell/main.c cell/mounts.c
  cell/output.c cell/plugin.c cell/process.c cell/pulse.c cell/saver.c cell/scratch.c cell/snapshot.c cell/standin.c
  cell/stopwatch.c cell/tree.c
  cell/mpi/follow.c cell/mpi/gather.c cell/mpi/launch.c cell/mpi/lead.c cell/mpi/network.c cell/mpi/traffic.c)
target_link_libraries(fallow-cell PRIVATE map wire_format PkgConfig::SECCOMP)

install(TARGETS fallow-agentd fallow-cell)
