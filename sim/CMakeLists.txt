add_library(sim STATIC agent.c bound.c machine.c office.c program.c run.c)
target_link_libraries(sim PUBLIC base sched_core)
