/* The simulated agents' forecasts. As a live one, each learns a slot when that is over, and knows only the
 * present load of the slot that it is in. */
#pragma once

#include "sim/sim.h"

struct sim_agents;

struct sim_agents *sim_agents_new(const struct sim_world *world);

/* Has the machine's outlook made again by the next sim_agents_tell(), if it is out of date. It is kept less
 * fresh unless the job `is_ending`. */
void sim_agents_check(struct sim_agents *agents, uint32_t machine, double now_s, float load, bool is_ending);
void sim_agents_tell(struct sim_agents *agents, struct sc_planner *planner);
