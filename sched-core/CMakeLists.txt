add_library(sched_core STATIC
  memory.c yield.c
  cost/cost.c cost/law.c cost/neighbours.c cost/pace.c
  forecast/analog.c forecast/blend.c forecast/chain.c forecast/filter.c forecast/forecaster.c
  forecast/history.c forecast/outlook.c forecast/patterns.c
  plan/baseline.c plan/books.c plan/bulk.c plan/copies.c plan/dispatch.c plan/gang.c plan/guess.c plan/ladder.c
  plan/lanes.c plan/layout.c plan/odds.c plan/paper.c plan/prospect.c plan/room.c plan/share.c plan/standing.c
  plan/survey.c)
target_link_libraries(sched_core PUBLIC m)
# Its loops over floats vectorise only without errno and traps, neither of which it uses.
target_compile_options(sched_core PRIVATE -O3 -fno-math-errno -fno-trapping-math)
