/* The agent's state folder, and who the agent is. Failures end the process with a message. */
#pragma once

#include "agentd/agent.h"

/* Makes a private folder inside `parent`, and returns its path, which lasts as long as the process. */
const char *agent_state_make_temporary(const char *parent);

/* Makes, locks and enters the folder. */
void agent_state_enter(const char *path);

/* Fills in the identity and the trust, from what is stored and from the token, if there is one. */
void agent_state_identify(struct agent_options *options);

/* Refuses a token that is not an agent's. */
void agent_state_check_role(const msg_Ticket *token);

/* Gives a cloned agent a new credential, for the pool to accept on the strength of the old one. */
void agent_state_split(struct agent_options *options);

/* Whether the agent in that folder is in the pool that `token` leads to; or, with `or_will_join`, has this
 * very token waiting. */
bool agent_state_holds(const char *path, const msg_Ticket *token, bool or_will_join);

/* Clears what the last run left, and gives the worker its part. */
void agent_state_prepare(const struct agent_options *options);
