/* A task in the window: ready, held by an agent, or ending. */
#include "base/clock.h"
#include "coordinator/peers/agent.h"
#include "coordinator/queue/queue.h"
#include "wire/files/hash.h"

/* Without a stated or a predicted cost, a task with more input is taken to be heavier. Only the order
 * matters. */
#define GUESSED_BYTES_PER_S 1e8F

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
    return job ? g_hash_table_lookup(job->tasks, GSIZE_TO_POINTER(attempt->task)) : NULL;
}

/* Agents start tasks in the order given, as cores come free. */
static void note_starts(const struct coord_agent *agent)
{
    uint32_t cores = 0;

    for (const GList *node = agent->tasks.head; node; node = node->next) {
        struct coord_task *task = node->data;
        cores += wire_task_cores(&task->job->spec, &task->task.traits);
        if (cores > agent->facts.cores)
            break;
        if (!task->start_mono_ns)
            task->start_mono_ns = base_mono_ns();
    }
}

/* Keeps the job's and the agents' books; the planner is told by the caller. */
static void set_state(struct coord_task *task, enum coord_task_state state, struct coord_agent *agent)
{
    struct coord_job *job = task->job;
    int ready_change = (state == COORD_TASK_READY) - (task->state == COORD_TASK_READY);

    job->n_ready += (uint32_t)ready_change;
    job->ready_bytes += (size_t)ready_change * task->encoded_size;
    job->n_ending += (uint64_t)((state == COORD_TASK_ENDING) - (task->state == COORD_TASK_ENDING));
    task->start_mono_ns = 0;
    if (task->agent) {
        g_queue_unlink(&task->agent->tasks, &task->node);
        note_starts(task->agent);
    }
    if (agent) {
        g_queue_push_tail_link(&agent->tasks, &task->node);
        note_starts(agent);
    }
    task->state = state;
    task->agent = agent;
}

double coord_task_input_bytes(const struct coord_task *task)
{
    struct bytes inputs = task->task.inputs;
    double size = 0;

    for (msg_Input input; WIRE_LIST_NEXT(&inputs, Input, &input);)
        size += (double)input.blob.size;
    return size;
}

float coord_task_stated_s(const struct coord_task *task)
{
    return task->task.traits.cost_s > 0 ? MIN(task->task.traits.cost_s, SC_COST_MAX_S) : 0;
}

static float cost_of(const struct coord_task *task)
{
    const struct coord_job *job = task->job;

    /* Reordering gains nothing one at a time, and would hold back a long job's ordered output. */
    if (job->spec.max_running == 1 || (job->spec.keep_order && job->next_task < job->status.tasks))
        return 0;
    if (coord_task_stated_s(task) > 0)
        return coord_task_stated_s(task);
    return task->predicted_s > 0 ? task->predicted_s
                                 : (float)coord_task_input_bytes(task) / GUESSED_BYTES_PER_S;
}

static void enter_planner(struct coord_task *task)
{
    struct coord_pool *pool = task->job->pool;
    const struct coord_agent *preferred = coord_agent_find(pool, task->task.traits.preferred_agent);
    struct sc_task is = {
        .number = task->task.attempt.task,
        .cost_s = cost_of(task),
        .cores = MIN(wire_task_cores(&task->job->spec, &task->task.traits), WIRE_MAX_CORES),
        .preferred_agent = preferred ? preferred->slot : SC_NONE,
    };

    coord_plan_event(
        pool, &(struct sc_event){SC_TASK_READY, .job = task->job->slot, .task = task->slot, .task_is = is});
}

static void add_task(struct coord_job *job, struct bytes encoded)
{
    struct coord_task *task = g_malloc(sizeof *task + encoded.size);

    *task = (struct coord_task){
        .job = job,
        .slot = coord_slot_take(&job->pool->task_slots, task),
        .state = COORD_TASK_HELD,
        .node = {task},
        .encoded_size = encoded.size,
    };
    memcpy(task->encoded, encoded.data, encoded.size);
    WIRE_DECODE(bytes_at(task->encoded, encoded.size), Task, &task->task);
    g_hash_table_insert(job->tasks, GSIZE_TO_POINTER(task->task.attempt.task), task);
    set_state(task, COORD_TASK_READY, NULL);
    coord_cost_price(task);
    enter_planner(task);
}

void coord_task_reorder(struct coord_task *task)
{
    if (task->state != COORD_TASK_READY || cost_of(task) == 0)
        return;
    coord_plan_event(task->job->pool, &(struct sc_event){SC_TASK_GONE, .task = task->slot});
    enter_planner(task);
}

void coord_task_add_all(struct coord_pool *pool, struct bytes tasks)
{
    msg_Task task;

    for (struct bytes item; wire_list_next(&tasks, &item) && WIRE_DECODE(item, Task, &task);) {
        struct coord_job *job = coord_job_find(pool, task.attempt.job);
        if (!job || coord_task_find(pool, &task.attempt))
            continue;
        if (coord_slots_used(&pool->task_slots) < COORD_MAX_TASKS)
            add_task(job, item);
        else
            job->next_task = MIN(job->next_task, task.attempt.task);
    }
}

void coord_task_free(void *memory)
{
    g_autofree struct coord_task *task = memory;

    coord_task_end(task, 0);
    task->job->n_ending--;
    coord_slot_give(&task->job->pool->task_slots, task->slot);
}

void coord_task_carry_out(struct coord_pool *pool, const struct sc_action *action)
{
    struct coord_task *task = coord_slot_item(&pool->task_slots, action->task);
    struct coord_agent *agent = coord_slot_item(&pool->agent_slots, action->agent);
    msg_Attempt *attempt = &task->task.attempt;

    if (action->kind == SC_RECALL) {
        coord_agent_recall(agent, attempt);
        return;
    }
    attempt->serial = ++pool->last_serial;
    attempt->proof = proof_of(pool, agent->who.id, attempt);
    set_state(task, COORD_TASK_HELD, agent);
    coord_agent_give(agent, task->job, &task->task);
}

struct coord_task *coord_task_adopt(struct coord_agent *agent, const msg_Attempt *attempt)
{
    struct coord_task *task = coord_task_find(agent->pool, attempt);

    if (!task || !coord_attempt_is_genuine(agent->pool, agent->who.id, attempt))
        return NULL;
    /* One that had been given up for lost goes on beside its successor, and the first result wins. */
    if (task->state != COORD_TASK_READY)
        return task->state == COORD_TASK_HELD || task->task.attempt.serial == attempt->serial ? task : NULL;

    task->task.attempt = *attempt;
    set_state(task, COORD_TASK_HELD, agent);
    coord_plan_event(agent->pool, &(struct sc_event){SC_TASK_HELD, .agent = agent->slot, .task = task->slot});
    return task;
}

void coord_task_put_back(struct coord_task *task)
{
    if (task->state == COORD_TASK_ENDING)
        enter_planner(task);
    else
        coord_plan_event(task->job->pool, &(struct sc_event){SC_TASK_BACK, .task = task->slot});
    set_state(task, COORD_TASK_READY, NULL);
}

void coord_task_lose(struct coord_task *task)
{
    if (task->job->spec.in_place)
        coord_result_fail(task, "the agent that ran it stopped");
    else
        coord_task_put_back(task);
}

void coord_task_end(struct coord_task *task, float run_s)
{
    if (task->state != COORD_TASK_ENDING)
        coord_plan_event(task->job->pool,
                         &(struct sc_event){SC_TASK_GONE, .task = task->slot, .run_s = run_s});
    set_state(task, COORD_TASK_ENDING, NULL);
}
