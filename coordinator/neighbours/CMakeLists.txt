target_sources(fallow-coordinator PRIVATE files.c lend.c loan.c neighbour.c offer.c visitor.c)
