/* The gang of an MPI job. The job's one task goes to the lead. Each other machine gets a follower: a task
 * that exists only here, while it is held. A gang that lacks one is broken up, and formed anew. */
#include "base/text.h"
#include "coordinator/events.h"
#include "coordinator/peers/agent.h"
#include "coordinator/queue/blame.h"
#include "coordinator/queue/queue.h"
#include "wire/net/socket.h"

G_STATIC_ASSERT(SC_MAX_SEATS == WIRE_MAX_SEATS);

static struct coord_task *lead_of(const struct coord_job *job)
{
    return g_hash_table_lookup(job->tasks, GSIZE_TO_POINTER(0));
}

/* With NULL, that of one rank. The planner takes a new shape only with a new task. */
static void set_shape(struct coord_task *task, const msg_Shape *shape)
{
    task->task.has_traits = task->task.traits.has_shape = shape != NULL;
    task->task.traits.shape = shape ? *shape : (msg_Shape){0};
    coord_plan_event(task->job->pool, &(struct sc_event){SC_TASK_GONE, SC_NONE, .task = task->slot});
    coord_plan_task(task, SC_TASK_READY);
}

static void set_ranks(struct coord_task *task, uint32_t ranks)
{
    msg_Shape each = wire_task_shape(&task->job->spec, &(msg_Traits){0});
    /* The lead also takes in the others' files, by way of a spool. */
    uint32_t disks = task->task.attempt.task ? ranks : 2 * task->job->spec.mpi.ranks - ranks;

    set_shape(task, &(msg_Shape){each.cores * ranks, each.memory_bytes * ranks, each.disk_bytes * disks,
                                 each.time_s});
}

static struct coord_task *add_follower(struct coord_job *job, msg_Task like, uint64_t place)
{
    g_autoptr(GString) encoded = g_string_new(NULL);

    like.has_attempt = true;
    like.attempt = (msg_Attempt){job->status.id, place};
    wire_encode(encoded, &msg_Task_msg, &like);
    return coord_task_add(job, bytes_of(encoded));
}

static void remove_follower(struct coord_task *task)
{
    g_hash_table_remove(task->job->tasks, GSIZE_TO_POINTER(task->task.attempt.task));
}

/* ---- Forming */

struct member {
    struct coord_agent *agent;
    uint32_t ranks, site;
};

static int by_site(const void *a, const void *b, void *unused)
{
    return (int)((const struct member *)a)->site - (int)((const struct member *)b)->site;
}

/* Site by site, in the planner's order. */
static uint32_t list_members(const struct coord_pool *pool, struct member out_members[SC_MAX_SEATS])
{
    uint32_t count, n_sites = 0;
    const struct sc_seat *seats = sc_planner_seats(pool->planner, &count);

    for (uint32_t i = 0; i < count; i++) {
        struct coord_agent *agent = coord_slot_item(&pool->agent_slots, seats[i].agent);
        uint32_t like = 0;
        while (like < i && out_members[like].agent->facts.mpi.site != agent->facts.mpi.site)
            like++;
        out_members[i] =
            (struct member){agent, seats[i].ranks, like < i ? out_members[like].site : n_sites++};
    }
    g_qsort_with_data(out_members, (int)count, sizeof *out_members, by_site, NULL);
    return count;
}

void coord_gang_form(struct coord_task *lead)
{
    struct coord_job *job = lead->job;
    struct member members[SC_MAX_SEATS];
    uint32_t count = list_members(job->pool, members);
    g_autoptr(GString) seats = g_string_new(NULL);
    msg_Gang gang = {0};

    for (const struct member *member = members; member < members + count; member++) {
        const msg_MpiFacts *facts = &member->agent->facts.mpi;
        g_autofree char *address = wire_address_join(member->agent->peer->address, (uint16_t)facts->port);
        msg_Seat seat = {member->ranks, member->site};
        g_strlcpy(seat.address, address, sizeof seat.address);
        memcpy(seat.pin, facts->pin, sizeof seat.pin);
        WIRE_LIST_ADD(seats, Seat, &seat);
    }
    wire_random(gang.key, sizeof gang.key);
    gang.seats = bytes_of(seats);
    job->is_breaking_up = false;

    for (uint32_t place = 0; place < count; place++) {
        struct coord_task *task = place ? add_follower(job, lead->task, place) : lead;
        set_ranks(task, members[place].ranks);
        task->task.has_gang = true;
        task->task.gang = gang;
        coord_task_give(task, members[place].agent);
        task->task.has_gang = false;
        coord_plan_event(job->pool,
                         &(struct sc_event){SC_TASK_HELD, members[place].agent->slot, .task = task->slot});
    }
}

/* ---- Breaking up */

/* A gang's task has one attempt at most. */
static bool is_whole(const struct coord_job *job, const struct coord_task *lead)
{
    uint64_t cores = 0;
    GHashTableIter each;

    g_hash_table_iter_init(&each, job->tasks);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        const struct coord_task *task = value;
        if (task->holds[0].serial != lead->holds[0].serial + task->task.attempt.task)
            return false;
        cores += task->task.traits.shape.cores;
    }
    return cores == (uint64_t)job->spec.mpi.ranks * MAX(job->spec.shape.cores, 1);
}

static gboolean dismiss(void *place, void *task, void *unused)
{
    if (place)
        coord_task_release(task);
    return place != NULL;
}

void coord_gang_review(struct coord_job *job)
{
    struct coord_task *lead = lead_of(job);
    bool is_led = lead && lead->state == COORD_TASK_HELD;

    if (is_led && is_whole(job, lead))
        return;
    g_hash_table_foreach_remove(job->tasks, dismiss, NULL);
    if (is_led && !job->is_breaking_up)
        coord_agent_evict(lead->holds[0].agent, (msg_Attempt[]){coord_task_attempt(lead, lead->holds)});
    job->is_breaking_up = is_led;
    /* While it waits, its shape must not keep it from the smaller machines. */
    if (lead && lead->state == COORD_TASK_READY && lead->task.traits.has_shape)
        set_shape(lead, NULL);
}

/* A new phrase, if the job is not to start again. */
static char *judge_loss(struct coord_task *lead, struct coord_agent *agent, const msg_Result *result)
{
    if (!result)
        return g_strdup(coord_blame_loss(lead, agent));
    if (result->outcome == msg_OUTCOME_RETURNED)
        return result->lacked_memory ? g_strdup(coord_blame_memory_eviction(lead, agent)) : NULL;

    g_autofree char *cause = base_text_printable(result->detail);
    if (result->outcome != msg_OUTCOME_HOST_FAULT)
        return g_strdup_printf("on one of its machines, %s", cause);
    coord_event_warn(agent->pool, "job %lu: %s could not run its ranks: %s", lead->job->status.id,
                     agent->who.name, cause);
    return coord_blame_host_fault(lead, agent)
               ? NULL
               : g_strdup_printf("one of its machines could not run it: %s", cause);
}

void coord_gang_lose(struct coord_task *follower, struct coord_agent *agent, const msg_Result *result)
{
    struct coord_task *lead = lead_of(follower->job);
    g_autofree char *reason =
        lead && lead->state != COORD_TASK_ENDING ? judge_loss(lead, agent, result) : NULL;

    coord_event_log(agent->pool, "job %lu has lost its ranks on %s", follower->job->status.id,
                    agent->who.name);
    remove_follower(follower);
    if (reason)
        coord_result_fail(lead, reason);
}

/* ---- After a lost connection, or a restart */

struct coord_task *coord_gang_recognise(struct coord_job *job, const struct coord_agent *agent,
                                        const msg_Attempt *attempt)
{
    struct coord_task *task = coord_task_find(job->pool, attempt);

    job->is_breaking_up = false;
    if (task && task->state == COORD_TASK_ENDING)
        return task;
    if (task && task->state == COORD_TASK_HELD)
        return task->holds[0].agent == agent && task->holds[0].serial == attempt->serial ? task : NULL;
    /* A lead that has finished needs no followers, and one that has not is soon asked to leave. */
    if (attempt->task && (job->status.id > job->pool->last_recovering_job || attempt->task >= WIRE_MAX_SEATS))
        return NULL;
    if (attempt->task)
        task = add_follower(job, (msg_Task){0}, attempt->task);
    if (task)
        set_ranks(task, CLAMP(attempt->cores / MAX(job->spec.shape.cores, 1), 1, job->spec.mpi.ranks));
    return task;
}
