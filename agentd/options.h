/* What the admin tells the agent, on its command line and in agent.conf. */
#pragma once

#include "agentd/agent.h"

/* Ends the process over any mistake. */
void agent_options_load(struct agent_options *out_options, int argc, char **argv);

/* Whether there is a file that SIGHUP should reload. */
bool agent_options_have_file(void);

/* Reads the file again. False, with a line in the log, if it has a mistake. */
bool agent_options_reload(struct agent_reload *out_reload);

/* For the keeper and the worker, each on its own copy of the options. */
void agent_options_adopt(struct agent_options *options, const struct agent_reload *reload);
