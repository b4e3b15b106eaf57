add_library(agent_recorder STATIC worker/machine/recorder.c)
target_link_libraries(agent_recorder PUBLIC base sched_core)

add_library(agent_outlook STATIC outlook/gauge.c outlook/refresh.c outlook/unowned.c)
target_link_libraries(agent_outlook PUBLIC base sched_core)

add_executable(fallow-agentd
  enrol.c main.c options.c state.c
  keeper/cgroup.c keeper/gate.c keeper/keeper.c keeper/logind.c keeper/spawn.c keeper/surroundings.c
  keeper/usage.c keeper/warden.c keeper/watch.c
  meter/meter.c meter/probe.c meter/stat.c
  worker/mesh.c worker/parting.c worker/uplink.c worker/worker.c
  worker/attempts/attempt.c worker/attempts/checkpoint.c worker/attempts/roster.c worker/attempts/spool.c
  worker/cells/clock.c worker/cells/ending.c worker/cells/launcher.c worker/cells/limits.c
  worker/cells/starting.c
  worker/inputs/arrival.c worker/inputs/cache.c worker/inputs/need.c worker/inputs/software.c
  worker/machine/facts.c worker/machine/history.c worker/machine/outlook.c worker/machine/owner.c
  worker/machine/speed.c worker/machine/tenure.c worker/machine/terms.c)
target_link_libraries(fallow-agentd PRIVATE
  agent_outlook agent_recorder base_config base_sql probe sched_core wire PkgConfig::SYSTEMD)

# A program of its own, so that a cell holds none of the agent's memory and starts without its libraries.
add_executable(fallow-cell
  cell/launcher.c cell/main.c
  cell/files/appends.c cell/files/collect.c cell/files/folder.c cell/files/scratch.c cell/files/standin.c
  cell/guests/output.c cell/guests/process.c cell/guests/pulse.c cell/guests/stopwatch.c cell/guests/tree.c
  cell/mpi/follow.c cell/mpi/gather.c cell/mpi/launch.c cell/mpi/lead.c cell/mpi/network.c cell/mpi/traffic.c
  cell/plugin/host.c cell/plugin/plugin.c
  cell/sandbox/bundles.c cell/sandbox/fences.c cell/sandbox/mounts.c
  cell/saves/saver.c cell/saves/snapshot.c)
target_link_libraries(fallow-cell PRIVATE map wire_format PkgConfig::SECCOMP)

install(TARGETS fallow-agentd fallow-cell)
