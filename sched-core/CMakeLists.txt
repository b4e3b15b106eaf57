add_library(sched_core STATIC memory.c planner.c yield.c)
target_sources(sched_core PRIVATE
  forecast/analog.c forecast/blend.c forecast/chain.c forecast/filter.c forecast/forecaster.c
  forecast/history.c forecast/outlook.c forecast/patterns.c)
target_sources(sched_core PRIVATE cost/cost.c cost/law.c cost/neighbours.c cost/pace.c)
target_link_libraries(sched_core PUBLIC m)
