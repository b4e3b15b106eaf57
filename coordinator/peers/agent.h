/* An agent as the coordinator sees it. It outlives its connection: one that dials again within moments keeps
 * its attempts, and plans count on one that is off for the night. */
#pragma once

#include "coordinator/peers/peer.h"
#include "coordinator/peers/week.h"

struct coord_job;

/* How an agent's connection ended, or would if it ended now. */
enum coord_parting {
    COORD_SILENTLY, /* suspended, cut off or hung: there is no telling until it is back */
    COORD_ABRUPTLY,
    COORD_IN_PEACE,
};

struct coord_health {
    uint64_t spell; /* a new number at each success, and after a quarantine */
    unsigned n_convictions, term_s;
    bool is_quarantined;
    struct wire_timer term;
};

struct coord_agent {
    struct coord_pool *pool;
    struct coord_member who;
    uint32_t slot;
    struct coord_peer *peer; /* NULL while it is away */
    msg_Facts facts;         /* without its folders, which peers/match.c keeps */
    msg_Outlook outlook;
    float free_day;       /* the share of its cores that it expects to lend over the next 24 hours */
    float trip_s;         /* of a message there and back, */
    int64_t call_mono_ns; /* as timed by a roll call that left then, or 0 */
    struct coord_week week;
    GHashTable *cargo;                       /* keys of large files that it has been sent for */
    GQueue tasks;                            /* that it holds */
    GHashTable *briefed;                     /* ids of the jobs that it has been told of on this connection */
    GString *new_tasks, *releases, *recalls; /* lists to send when the events in hand have been handled */
    struct wire_timer flush, lease, memory;
    enum coord_parting parting;
    struct coord_health health;
    msg_Service service;
    bool has_worked; /* of a pilot: the store has been told so */
};

struct coord_agent *coord_agent_find(const struct coord_pool *pool, uint32_t id);
int coord_agent_handle(struct coord_peer *peer, const msg_Message *message);
/* Takes a Registration, in place of any connection that the agent has. */
int coord_agent_register(struct coord_peer *peer, const msg_Message *message);
void coord_agent_disconnect(struct coord_agent *agent);
/* Ends its connection, gives its tasks to others and forgets it, all with no wait for its return. */
void coord_agent_expel(struct coord_agent *agent, const char *reason);
bool coord_agent_knows_job(const struct coord_agent *agent, uint64_t job);

/* These send nothing to an agent that is away: its next Registration sets things right. */
void coord_agent_give(struct coord_agent *agent, const struct coord_job *job, const msg_Task *task);
void coord_agent_recall(struct coord_agent *agent, const msg_Attempt *attempt);
void coord_agent_release(struct coord_agent *agent, const msg_Attempt *attempt);

/* The agent stops the attempt, sends its checkpoint if it has one, and answers with OUTCOME_RETURNED; or with
 * its result, if that comes first. */
void coord_agent_evict(struct coord_agent *agent, const msg_Attempt *attempt);
void coord_agent_release_job(struct coord_agent *agent, uint64_t job);

/* ---- twin.c */

/* Keeps the Registration back until `first`, which has the same credential, has answered or stayed silent. */
int coord_twin_hold(struct coord_peer *peer, const msg_Message *registration, struct coord_peer *first);
void coord_twin_take_answer(const struct coord_peer *first, const msg_RollCall *answer);

/* Ends the connection, telling the agent to come back with a credential of its own. */
void coord_twin_refuse(struct coord_peer *peer);

/* ---- health.c */

void coord_health_init(struct coord_agent *agent);

/* A task has succeeded on it. */
void coord_health_clear(struct coord_agent *agent);

/* An admin vouches for it. */
void coord_health_pardon(struct coord_agent *agent);

/* A task that it failed in this spell has succeeded elsewhere. */
void coord_health_convict(struct coord_agent *agent);
