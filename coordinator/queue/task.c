/* A task in the window: ready, held by one agent or several, or ending. */
#include "coordinator/neighbours/neighbour.h"
#include "coordinator/peers/agent.h"
#include "coordinator/queue/blame.h"
#include "coordinator/queue/queue.h"
#include "wire/files/hash.h"

static uint64_t proof_of(const struct coord_pool *pool, uint32_t agent_id, const msg_Attempt *attempt)
{
    /* Of fixed length, so a plain hash over the secret and the fields is a sound MAC. */
    struct {
        uint8_t secret[WIRE_SECRET_BYTES];
        uint64_t job, task, serial, agent;
    } text = {{0}, attempt->job, attempt->task, attempt->serial, agent_id};
    uint8_t hash[WIRE_HASH_BYTES];
    uint64_t proof;

    memcpy(text.secret, pool->store.secret, sizeof text.secret);
    wire_hash_bytes(bytes_at(&text, sizeof text), hash);
    memcpy(&proof, hash, sizeof proof);
    return proof;
}

bool coord_attempt_is_genuine(const struct coord_pool *pool, uint32_t agent_id, const msg_Attempt *attempt)
{
    return attempt->proof == proof_of(pool, agent_id, attempt);
}

struct coord_task *coord_task_find(const struct coord_pool *pool, const msg_Attempt *attempt)
{
    const struct coord_job *job = coord_job_find(pool, attempt->job);

    if (job && attempt->serial && attempt->serial < job->status.first_serial)
        return NULL;
    return job ? g_hash_table_lookup(job->tasks, GSIZE_TO_POINTER(attempt->task)) : NULL;
}

/* ---- The books of jobs and agents; the planner is told by the callers. */

static void set_state(struct coord_task *task, enum coord_task_state state)
{
    struct coord_job *job = task->job;
    int ready_change = (state == COORD_TASK_READY) - (task->state == COORD_TASK_READY);

    job->n_ready += (uint32_t)ready_change;
    job->ready_bytes += (size_t)ready_change * task->encoded_size;
    job->n_ending += (uint64_t)((state == COORD_TASK_ENDING) - (task->state == COORD_TASK_ENDING));
    task->state = state;
}

struct coord_hold *coord_task_hold_of(struct coord_task *task, const struct coord_agent *agent)
{
    for (struct coord_hold *hold = task->holds; hold < task->holds + SC_MAX_ATTEMPTS; hold++)
        if (hold->agent == agent)
            return hold;
    return NULL;
}

unsigned coord_task_count_holds(const struct coord_task *task)
{
    unsigned count = 0;

    for (int i = 0; i < SC_MAX_ATTEMPTS; i++)
        count += task->holds[i].agent != NULL;
    return count;
}

static void take_hold(struct coord_task *task, struct coord_agent *agent, uint64_t serial)
{
    struct coord_hold *hold = coord_task_hold_of(task, NULL);

    *hold = (struct coord_hold){agent, serial, {task}};
    g_queue_push_tail_link(&agent->tasks, &hold->node);
    set_state(task, COORD_TASK_HELD);
}

static void let_go(struct coord_hold *hold)
{
    g_queue_unlink(&hold->agent->tasks, &hold->node);
    hold->agent = NULL;
}

msg_Attempt coord_task_attempt(const struct coord_task *task, const struct coord_hold *hold)
{
    msg_Attempt attempt = {task->task.attempt.job, task->task.attempt.task, hold->serial};

    attempt.proof = proof_of(task->job->pool, hold->agent->who.id, &attempt);
    return attempt;
}

/* ---- Coming and going */

struct coord_task *coord_task_add(struct coord_job *job, struct bytes encoded)
{
    struct coord_task *task = g_malloc(sizeof *task + encoded.size);

    *task = (struct coord_task){
        .job = job,
        .slot = coord_slot_take(&job->pool->task_slots, task),
        .state = COORD_TASK_HELD,
        .encoded_size = encoded.size,
    };
    memcpy(task->encoded, encoded.data, encoded.size);
    WIRE_DECODE(bytes_at(task->encoded, encoded.size), Task, &task->task);
    task->cargo = coord_cargo_of(task->task.inputs, job->user);
    g_hash_table_insert(job->tasks, GSIZE_TO_POINTER(task->task.attempt.task), task);
    set_state(task, COORD_TASK_READY);
    job->costs.shown_stated_s += coord_stated_s(&task->task.traits);
    coord_cost_price(task);
    coord_plan_task(task, SC_TASK_READY);
    return task;
}

void coord_task_add_all(struct coord_pool *pool, struct bytes tasks)
{
    msg_Task task;

    for (struct bytes item; wire_list_next(&tasks, &item) && WIRE_DECODE(item, Task, &task);) {
        struct coord_job *job = coord_job_find(pool, task.attempt.job);
        if (!job || coord_task_find(pool, &task.attempt))
            continue;
        if (coord_slots_used(&pool->task_slots) < COORD_MAX_TASKS)
            coord_task_add(job, item);
        else
            job->next_task = MIN(job->next_task, task.attempt.task);
    }
}

void coord_task_free(void *memory)
{
    g_autofree struct coord_task *task = memory;

    for (struct coord_hold *hold = task->holds; hold < task->holds + SC_MAX_ATTEMPTS; hold++)
        if (hold->agent)
            let_go(hold);
    coord_task_end(task, NULL, 0);
    task->job->n_ending--;
    coord_blame_forget(task);
    coord_slot_give(&task->job->pool->task_slots, task->slot);
}

/* ---- Attempts */

void coord_task_give(struct coord_task *task, struct coord_agent *agent)
{
    take_hold(task, agent, ++task->job->pool->last_serial);
    task->task.attempt = coord_task_attempt(task, coord_task_hold_of(task, agent));
    coord_cargo_note(&task->job->cargo, agent);
    coord_cargo_note(&task->cargo, agent);
    coord_agent_give(agent, task->job, &task->task);
}

void coord_task_carry_out(struct coord_pool *pool, const struct sc_action *action)
{
    struct coord_task *task = coord_slot_item(&pool->task_slots, action->task);
    struct coord_agent *agent = coord_slot_item(&pool->agent_slots, action->agent);

    if (action->kind == SC_GANG) {
        coord_gang_form(task);
        return;
    }
    if (action->kind == SC_ASSIGN) {
        coord_task_give(task, agent);
        return;
    }

    struct coord_hold *hold = coord_task_hold_of(task, agent);
    msg_Attempt attempt = coord_task_attempt(task, hold);
    if (action->kind == SC_CANCEL) {
        coord_agent_release(agent, &attempt);
        let_go(hold);
    } else {
        (action->kind == SC_RECALL ? coord_agent_recall : coord_agent_evict)(agent, &attempt);
    }
}

static void tell_holders(const struct coord_task *task,
                         void (*tell)(struct coord_agent *agent, const msg_Attempt *attempt))
{
    for (const struct coord_hold *hold = task->holds; hold < task->holds + SC_MAX_ATTEMPTS; hold++)
        if (hold->agent)
            tell(hold->agent, (msg_Attempt[]){coord_task_attempt(task, hold)});
}

void coord_task_recall(const struct coord_task *task)
{
    tell_holders(task, coord_agent_recall);
}

void coord_task_release(const struct coord_task *task)
{
    tell_holders(task, coord_agent_release);
}

struct coord_task *coord_task_adopt(struct coord_agent *agent, const msg_Attempt *attempt)
{
    if (!coord_attempt_is_genuine(agent->pool, agent->who.id, attempt))
        return NULL;

    struct coord_job *job = coord_job_find(agent->pool, attempt->job);
    struct coord_task *task = job && job->spec.has_mpi ? coord_gang_recognise(job, agent, attempt)
                                                       : coord_task_find(agent->pool, attempt);
    if (!task)
        return NULL;
    if (task->state == COORD_TASK_ENDING)
        return task->task.attempt.serial == attempt->serial ? task : NULL;

    /* One that had been given up for lost goes on beside its successor, and the first result wins. */
    struct coord_hold *hold = coord_task_hold_of(task, agent);
    if (hold)
        hold->serial = attempt->serial;
    else if (coord_task_hold_of(task, NULL))
        take_hold(task, agent, attempt->serial);
    else
        return NULL;
    coord_plan_event(agent->pool, &(struct sc_event){SC_TASK_HELD, agent->slot, .task = task->slot,
                                                     .run_s = attempt->run_s});
    return task;
}

void coord_task_put_back(struct coord_task *task, const struct coord_agent *agent)
{
    if (task->state == COORD_TASK_ENDING) {
        coord_plan_task(task, SC_TASK_READY);
    } else {
        let_go(coord_task_hold_of(task, agent));
        coord_plan_event(task->job->pool, &(struct sc_event){SC_TASK_BACK, agent->slot, .task = task->slot});
    }
    set_state(task, coord_task_count_holds(task) ? COORD_TASK_HELD : COORD_TASK_READY);
}

void coord_task_lose(struct coord_task *task, struct coord_agent *agent)
{
    if (coord_task_is_follower(task)) {
        coord_gang_lose(task, agent, NULL);
        return;
    }
    /* It would otherwise take a core before this pool's own jobs. Its own pool counts the crashes. */
    if (task->job->loan && agent->parting == COORD_ABRUPTLY) {
        coord_result_fail(task, "a machine of the neighbouring pool crashed while it ran");
        return;
    }
    if (task->job->loan) {
        coord_visitor_send_home(task);
        return;
    }

    const char *reason =
        task->job->spec.in_place ? "the agent that ran it stopped" : coord_blame_loss(task, agent);
    if (reason)
        coord_result_fail(task, reason);
    else
        coord_task_put_back(task, agent);
}

void coord_task_end(struct coord_task *task, const struct coord_agent *agent, float run_s)
{
    if (task->state != COORD_TASK_ENDING)
        coord_plan_event(task->job->pool, &(struct sc_event){SC_TASK_GONE, agent ? agent->slot : SC_NONE,
                                                             .task = task->slot, .run_s = run_s});
    for (struct coord_hold *hold = task->holds; hold < task->holds + SC_MAX_ATTEMPTS; hold++) {
        if (hold->agent && hold->serial != task->task.attempt.serial)
            coord_agent_release(hold->agent, (msg_Attempt[]){coord_task_attempt(task, hold)});
        if (hold->agent)
            let_go(hold);
    }
    set_state(task, COORD_TASK_ENDING);
}
