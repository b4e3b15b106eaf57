add_library(sched_core STATIC memory.c planner.c yield.c)
target_link_libraries(sched_core PUBLIC m)
