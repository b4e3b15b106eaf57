add_library(map STATIC anneal.c graph.c halve.c pack.c place.c refine.c spread.c team.c)
target_link_libraries(map PUBLIC base m)
