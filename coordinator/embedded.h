/* The embedded pool's lifetime: its coordinator starts one agent, and both go when there is nothing to do. */
#pragma once

#include "coordinator/pool.h"

void coord_embedded_start(struct coord_pool *pool, const char *socket_path);
