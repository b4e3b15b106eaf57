/* The pools that this one lends to. Each has a user, for its jobs here. */
#pragma once

#include "coordinator/store/store.h"

typedef void coord_neighbour_visitor(void *context, uint32_t user, const msg_Neighbour *neighbour);
void coord_store_visit_neighbours(struct coord_store *store, coord_neighbour_visitor *visit, void *context);

/* Carries out the request, and turns it into what is stored. Returns the user, or 0 with the reason. */
uint32_t coord_store_set_neighbour(struct coord_store *store, msg_Neighbour *neighbour, char **out_why);
