add_library(sched_core STATIC planner.c yield.c)
target_link_libraries(sched_core PUBLIC m)
