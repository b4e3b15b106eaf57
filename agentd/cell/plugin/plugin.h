/* Running a plugin's tasks, in a host that keeps it loaded. */
#pragma once

#include "agentd/cell/guests/guests.h"

/* It borrows all that it is given, and lasts as long as the launcher. */
struct cell_plugin *cell_plugin_new(const msg_JobSpec *spec, struct cell_runner *runner,
                                    struct cell_output *output, int cache_fd);

/* Runs the output's batch. */
void cell_plugin_run(struct cell_plugin *plugin);
