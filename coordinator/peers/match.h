/* Whether any machine could ever run a job. Agents count as they were last seen, connected or not, since
 * desktops are off at night. All of it runs on the loop, from memory. */
#pragma once

#include "coordinator/pool.h"

/* Reads the agents from the store, before its lane has any work. */
void coord_match_init(struct coord_pool *pool);

/* An agent has told its facts. */
void coord_match_note(struct coord_pool *pool, const struct coord_member *agent, const msg_Facts *facts);

/* The most that one task could have of an agent. */
msg_Shape coord_match_most(const struct coord_member *agent, const msg_Facts *facts);

/* Whether the agent, as last seen, has what a job's files need. */
bool coord_match_has_site(const struct coord_pool *pool, uint32_t agent_id, const msg_Site *site);

/* Appends, once each, the shared folders of the agents that `user` may use. */
void coord_match_list_folders(const struct coord_pool *pool, uint32_t user, GString *out_list);

/* A new message that names the need and the best on offer; NULL if one agent that `user` may use meets all of
 * the job's needs, or if there is no such agent yet. */
char *coord_match_refusal(const struct coord_pool *pool, uint32_t user, const msg_JobSpec *spec);
