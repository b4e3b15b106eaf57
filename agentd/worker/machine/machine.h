/* What this machine is, has been and is likely to be, and the terms on which it is lent. */
#pragma once

#include "agentd/agent.h"
#include "wire/net/loop.h"

struct agent_attempt;
struct agent_history;
struct agent_worker;

struct agent_terms {
    msg_OwnerTerms owners;
    struct base_hours quiet_hours;
    msg_Reason closure; /* why they allow nothing now, if so */
    uint32_t cores;     /* that they allow now */
    struct wire_timer review;
};

struct agent_tenure {
    int64_t start_mono_ns, work_mono_ns;
    struct wire_timer review;
};

/* ---- terms.c */

void agent_terms_init(struct agent_worker *worker);

/* Acts on the terms, the share and the surroundings as they are now. */
void agent_terms_review(void *worker);
void agent_terms_tell_keeper(const struct agent_worker *worker);
int agent_terms_change(struct agent_worker *worker, const msg_OwnerRequest *request);

/* What is left of so many cores. */
uint32_t agent_terms_limit(const struct agent_worker *worker, uint32_t cores);

/* The cores that the terms, if they stay as they are, will allow at a moment. */
uint32_t agent_terms_cores_at(const struct agent_worker *worker, double unix_s);
msg_Reason agent_terms_reason(const struct agent_worker *worker);

/* ---- tenure.c */

void agent_tenure_init(struct agent_worker *worker);
void agent_tenure_note_work(struct agent_worker *worker);

/* The memory that a batch system lets this agent and its guests have, or UINT64_MAX. */
uint64_t agent_tenure_granted_bytes(const struct agent_options *options);

/* Whether the attempt, judged by its job's last task here, would be cut off with nothing saved. */
bool agent_tenure_is_too_short(const struct agent_attempt *attempt);

/* A batch system that ends a job early signals all its processes, and a guest may hear before the agent. */
bool agent_tenure_may_have_killed(const struct agent_worker *worker, const msg_Result *result);

/* ---- outlook.c */

/* Looks at the memory and the disk again. */
void agent_outlook_measure(struct agent_worker *worker);
msg_Outlook agent_outlook_of(const struct agent_worker *worker);
bool agent_outlook_is_news(const msg_Outlook *now, const msg_Outlook *told);

/* ---- history.c */

struct agent_history *agent_history_open(struct agent_worker *worker);

/* What the pool is offered may have changed. */
void agent_history_note(void *history);

/* Stores what is new. With `measured`, also measures the speed again, and then calls that. */
void agent_history_save(struct agent_history *history, wire_callback *measured, void *context);

/* The first points into the history, and the second into `storage`. */
msg_History agent_history_tell(const struct agent_history *history);
msg_Forecast agent_history_forecast(struct agent_history *history, GString *storage);

/* ---- speed.c */

/* Blocks for some tens of milliseconds. */
msg_Speed agent_speed_measure(void);
void agent_speed_adopt(msg_Facts *facts, msg_Speed speed);

/* ---- facts.c, owner.c */

msg_Facts agent_facts_measure(const struct agent_options *options);

/* Sets the site, by the socket that leads to the coordinator. */
void agent_facts_locate(struct agent_worker *worker, int fd);
void agent_owner_accept(void *worker, int fd);
