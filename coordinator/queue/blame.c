#include "coordinator/queue/blame.h"

#include "coordinator/peers/agent.h"
#include "coordinator/queue/queue.h"

#define REMEMBERED_HOSTS 8
/* A failure this quick is cheap to check on another host, and is how a broken one empties a queue. */
#define QUICK_S 30
#define MAX_OPINIONS 3
/* After a success in a job, a host is believed for so many of its failures in a row. */
#define CREDIT 8
#define MAX_HOST_FAULTS 3
#define MAX_MEMORY_EVICTIONS 8
#define MAX_CRASHED_HOSTS 3
/* For a pool with fewer hosts than that, whose agents are started again each time. */
#define MAX_CRASHES 10

/* What a task has met with on one host. */
struct visit {
    uint32_t agent_id;
    uint32_t n_failures, n_crashes;
    uint64_t spell; /* of the host's health when it last failed the task, or 0 */
    enum {
        NOT_LOST,
        LOST_SILENTLY,
        LOST_ABRUPTLY, /* which counts as a crash, until the agent says otherwise */
    } loss;
};

struct coord_record {
    GList node; /* in the pool's `troubled` */
    struct visit visits[REMEMBERED_HOSTS];
    uint32_t n_visits; /* ever: the oldest makes room */
    uint32_t n_failures, n_host_faults, n_evictions;
    float evicted_saved_s; /* its checkpoint at the last eviction */
    unsigned least_distaste;
    uint64_t least_as_of; /* in the pool's n_events */
};

#define FOR_VISITS(visit, record)                   \
    for (struct visit * (visit) = (record)->visits; \
         (visit) < (record)->visits + MIN((record)->n_visits, REMEMBERED_HOSTS); (visit)++)

static struct visit *find_visit(const struct coord_task *task, uint32_t agent_id)
{
    FOR_VISITS(visit, task->record)
    {
        if (visit->agent_id == agent_id)
            return visit;
    }
    return NULL;
}

static struct visit *note_visit(struct coord_task *task, uint32_t agent_id)
{
    if (!task->record) {
        task->record = g_new0(struct coord_record, 1);
        task->record->node.data = task;
        g_queue_push_tail_link(&task->job->pool->troubled, &task->record->node);
    }
    if (task->state != COORD_TASK_ENDING)
        coord_plan_task(task, SC_TASK_SET);

    struct visit *visit = find_visit(task, agent_id);
    if (!visit) {
        visit = &task->record->visits[task->record->n_visits++ % REMEMBERED_HOSTS];
        *visit = (struct visit){agent_id};
    }
    return visit;
}

void coord_blame_forget(struct coord_task *task)
{
    if (task->record)
        g_queue_unlink(&task->job->pool->troubled, &task->record->node);
    g_clear_pointer(&task->record, g_free);
}

/* ---- Hosts, as a job has found them */

/* 1 more than its credit, or 0 if it has finished none of the job's tasks. */
static unsigned standing_of(const struct coord_job *job, uint32_t agent_id)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(job->standings, GUINT_TO_POINTER(agent_id)));
}

static void set_credit(const struct coord_job *job, uint32_t agent_id, unsigned credit)
{
    g_hash_table_insert(job->standings, GUINT_TO_POINTER(agent_id), GUINT_TO_POINTER(credit + 1));
}

static bool is_failing(const struct coord_job *job, uint32_t agent_id)
{
    return standing_of(job, agent_id) == 1;
}

static struct visit *note_failure(struct coord_task *task, const struct coord_agent *agent)
{
    struct visit *visit = note_visit(task, agent->who.id);

    set_credit(task->job, agent->who.id, MAX(standing_of(task->job, agent->who.id), 2) - 2);
    visit->spell = agent->health.spell;
    return visit;
}

/* ---- Where a task with a record runs next */

static unsigned distaste_for(const struct coord_task *task, const struct coord_agent *agent)
{
    const struct visit *visit = find_visit(task, agent->who.id);

    return 2U * (visit && (visit->spell || visit->n_crashes)) + is_failing(task->job, agent->who.id);
}

/* Among the hosts that lend cores now. */
static unsigned least_distaste(const struct coord_task *task)
{
    const struct coord_pool *pool = task->job->pool;
    struct coord_record *record = task->record;

    if (record->least_as_of == pool->n_events)
        return record->least_distaste;
    record->least_as_of = pool->n_events;
    record->least_distaste = UINT_MAX;
    for (uint32_t slot = 0; record->least_distaste && slot < pool->agent_slots.items->len; slot++) {
        const struct coord_agent *agent = coord_slot_item(&pool->agent_slots, slot);
        if (agent && sc_planner_could_run(pool->planner, task->slot, slot))
            record->least_distaste = MIN(record->least_distaste, distaste_for(task, agent));
    }
    return record->least_distaste;
}

static bool is_within_crashes(const struct coord_task *task, unsigned n_more)
{
    unsigned n_hosts = n_more, n_crashes = n_more;

    FOR_VISITS(visit, task->record)
    {
        n_hosts += visit->n_crashes > 0;
        n_crashes += visit->n_crashes;
    }
    return n_hosts < MAX_CRASHED_HOSTS && n_crashes < MAX_CRASHES;
}

static bool is_on_last_chance(const struct coord_task *task)
{
    return task->record && !is_within_crashes(task, 1);
}

bool coord_blame_shuns(void *pool, uint32_t task_slot, uint32_t agent_slot)
{
    const struct coord_task *task = coord_slot_item(&((struct coord_pool *)pool)->task_slots, task_slot);
    const struct coord_agent *agent = coord_slot_item(&((struct coord_pool *)pool)->agent_slots, agent_slot);

    /* Tasks that were beside a killer at each crash must not follow it to the last. */
    for (const GList *node = is_on_last_chance(task) ? agent->tasks.head : NULL; node; node = node->next)
        if (is_on_last_chance(node->data))
            return true;
    return distaste_for(task, agent) > least_distaste(task);
}

/* ---- Failures and successes */

bool coord_blame_failure(struct coord_task *task, struct coord_agent *agent, const msg_Result *result)
{
    const struct coord_job *job = task->job;
    /* Nothing tells which machine of a gang to doubt. */
    bool is_suspicious = result->outcome != msg_OUTCOME_STOPPED && !job->spec.has_mpi &&
                         (result->run_s < QUICK_S || is_failing(job, agent->who.id));

    note_failure(task, agent)->n_failures++;

    bool is_believed = !is_failing(job, agent->who.id);
    uint32_t n_spent = ++task->record->n_failures, n_hosts = 0;
    FOR_VISITS(visit, task->record)
    {
        n_hosts += visit->n_failures > 0;
        n_spent -= is_believed && is_failing(job, visit->agent_id) ? visit->n_failures : 0;
    }
    if (n_spent <= job->spec.tolerance.retries)
        return true;
    return is_suspicious && n_hosts < (is_believed ? 2 : MAX_OPINIONS) && least_distaste(task) == 0;
}

bool coord_blame_host_fault(struct coord_task *task, struct coord_agent *agent)
{
    if (agent)
        note_failure(task, agent);
    else
        note_visit(task, 0);
    return ++task->record->n_host_faults < MAX_HOST_FAULTS;
}

void coord_blame_success(const struct coord_task *task, struct coord_agent *agent)
{
    set_credit(task->job, agent->who.id, CREDIT);
    coord_health_clear(agent);
    if (!task->record)
        return;
    FOR_VISITS(visit, task->record)
    {
        struct coord_agent *other = coord_agent_find(agent->pool, visit->agent_id);
        if (other && visit->spell == other->health.spell)
            coord_health_convict(other);
    }
}

/* ---- Evictions and lost hosts */

const char *coord_blame_memory_eviction(struct coord_task *task, const struct coord_agent *agent)
{
    /* A spell that no host has: the task prefers another, and this one is not to blame. */
    note_visit(task, agent->who.id)->spell = UINT64_MAX;

    struct coord_record *record = task->record;
    record->n_evictions = task->task.saved_s > record->evicted_saved_s ? 1 : record->n_evictions + 1;
    record->evicted_saved_s = task->task.saved_s;
    return record->n_evictions < MAX_MEMORY_EVICTIONS
               ? NULL
               : "machines ran short of memory under it " G_STRINGIFY(
                     MAX_MEMORY_EVICTIONS) " times; say what it needs with --mem, so that it waits for room";
}

const char *coord_blame_loss(struct coord_task *task, const struct coord_agent *agent)
{
    /* One that is back and has forgotten the task has said how it went. */
    if (agent->parting == COORD_IN_PEACE)
        return NULL;

    struct visit *visit = note_visit(task, agent->who.id);
    visit->n_crashes += agent->parting == COORD_ABRUPTLY;
    if (!agent->peer)
        visit->loss = agent->parting == COORD_ABRUPTLY ? LOST_ABRUPTLY : LOST_SILENTLY;
    return agent->parting == COORD_SILENTLY || is_within_crashes(task, 0) || coord_task_count_holds(task) > 1
               ? NULL
               : "one machine after another crashed while it ran; try it at home, and look at its memory";
}

void coord_blame_return(struct coord_agent *agent, bool crashed)
{
    agent->parting = crashed ? COORD_ABRUPTLY : COORD_IN_PEACE;
    for (const GList *node = agent->pool->troubled.head; node; node = node->next) {
        struct coord_task *task = node->data;
        struct visit *visit = find_visit(task, agent->who.id);
        if (!visit || visit->loss == NOT_LOST)
            continue;
        visit->n_crashes += (uint32_t)(crashed - (visit->loss == LOST_ABRUPTLY));
        visit->loss = NOT_LOST;
    }
}
