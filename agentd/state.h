/* The agent's state folder, and who the agent is. Failures end the process with a message. */
#pragma once

#include "agentd/agent.h"

/* Makes, locks and enters the folder. */
void agent_state_enter(const char *path);

/* Fills in the identity and the trust, from what is stored and from `token`, which may be NULL. */
void agent_state_identify(struct agent_options *options, const char *token);

/* Clears what the last run left, and gives the worker its part. */
void agent_state_prepare(const struct agent_options *options);
