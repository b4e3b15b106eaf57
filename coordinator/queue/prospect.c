/* What users are told of the planner's view: how a job stands, when it should end, its chart, and the same
 * for a job that has not been sent. */
#include "base/clock.h"
#include "coordinator/peers/agent.h"
#include "coordinator/queue/queue.h"

#define MAX_BARS 2048
/* A finish time is worked out again only after this many times what that took. */
#define REST_FACTOR 50

_Static_assert((int)SC_WAIT_BETTER == msg_WAIT_BETTER && (int)SC_BAR_PLANNED == _msg_BarKind_MAX,
               "the protocol numbers these as the planner does");

struct quote {
    struct coord_request request;
    struct coord_job *job;
};

static struct coord_job *running_job(const struct coord_pool *pool, const msg_JobStatus *status)
{
    return status->state == msg_JOB_RUNNING ? coord_job_find(pool, status->id) : NULL;
}

static bool has_submitter(const struct coord_job *job)
{
    for (const GList *node = job->pool->members.head; node; node = node->next) {
        const struct coord_peer *peer = node->data;
        if (peer->job == job->status.id && peer->submission)
            return true;
    }
    return false;
}

static void complete_status(const struct coord_job *job, uint32_t running, msg_JobStatus *status)
{
    status->running = running;
    if (!running && !job->n_ending)
        status->state = msg_JOB_WAITING;
    status->lacks_dispatcher = job->spec.kind == msg_TASK_OPAQUE && status->open && !has_submitter(job);
}

uint32_t *coord_job_count_running(const struct coord_pool *pool)
{
    uint32_t *running = g_new(uint32_t, pool->job_slots.items->len);

    sc_planner_count_running(pool->planner, pool->job_slots.items->len, running);
    return running;
}

void coord_job_complete_status(const struct coord_pool *pool, const uint32_t *running, msg_JobStatus *status)
{
    const struct coord_job *job = running_job(pool, status);

    if (job)
        complete_status(job, running[job->slot], status);
}

static msg_Plan standing_of(const struct coord_job *job, const msg_JobStatus *status)
{
    msg_Plan plan = {.has_status = true, .status = *status};
    if (!job)
        return plan;

    struct sc_standing standing = sc_planner_standing(job->pool->planner, job->slot);
    complete_status(job, standing.running, &plan.status);
    plan.agents = standing.agents;
    plan.cores = standing.free_cores;
    plan.wait = (msg_Wait)standing.wait;
    if (job->pace != COORD_PACE_FREE && standing.agents && standing.wait != SC_WAIT_NOTHING)
        plan.wait = msg_WAIT_QUOTA;
    plan.has_lack = job->bars.lack.name.size > 0;
    plan.has_site = job->spec.has_site;
    plan.site = job->spec.site;
    plan.lack = job->bars.lack;
    plan.frozen = standing.frozen;
    plan.copies = standing.copies;
    return plan;
}

static msg_Plan plan_of(struct coord_job *job, const msg_JobStatus *status, struct sc_chart *chart)
{
    msg_Plan plan = standing_of(job, status);
    int64_t start_mono_ns = base_mono_ns();

    if (!job || status->held || status->awaiting)
        return plan;
    if (chart || start_mono_ns >= job->prospect_mono_ns) {
        job->prospect = sc_planner_prospect(coord_planner(job->pool), job->slot, chart);
        job->prospect_mono_ns = start_mono_ns + REST_FACTOR * (base_mono_ns() - start_mono_ns);
    }
    plan.left_s = job->prospect.left_s;
    plan.low_s = job->prospect.low_s;
    plan.high_s = job->prospect.high_s;
    return plan;
}

msg_Plan coord_job_standing(const struct coord_pool *pool, const msg_JobStatus *status)
{
    return standing_of(running_job(pool, status), status);
}

msg_Plan coord_job_plan(const struct coord_pool *pool, const msg_JobStatus *status)
{
    return plan_of(running_job(pool, status), status, NULL);
}

static msg_Plan chart_of(const struct coord_peer *peer, struct coord_job *job, const msg_JobStatus *status,
                         GString *list)
{
    g_autofree struct sc_bar *bars = g_new(struct sc_bar, MAX_BARS);
    struct sc_chart chart = {bars, .max_count = MAX_BARS};
    msg_Plan plan = plan_of(job, status, &chart);

    for (const struct sc_bar *bar = bars; bar < bars + chart.count; bar++) {
        const struct coord_task *task = coord_slot_item(&peer->pool->task_slots, bar->task);
        const struct coord_agent *agent = coord_slot_item(&peer->pool->agent_slots, bar->agent);
        msg_Bar told = {task->job->spec.has_mpi ? 0 : task->task.attempt.task,
                        "",
                        bar->lane,
                        bar->start_s,
                        bar->end_s,
                        bar->p_failure,
                        (msg_BarKind)bar->kind};
        coord_alias_agent(peer, status->id, &agent->who, told.agent);
        WIRE_LIST_ADD(list, Bar, &told);
    }
    plan.bars = bytes_of(list);
    return plan;
}

msg_Plan coord_job_chart(const struct coord_peer *peer, const msg_JobStatus *status, GString *storage)
{
    return chart_of(peer, running_job(peer->pool, status), status, storage);
}

static void send_chart(struct coord_peer *peer, struct coord_job *job, const msg_JobStatus *status)
{
    g_autoptr(GString) storage = g_string_new(NULL);

    coord_peer_send(peer, &(msg_Message){msg_Message_plan_tag, .plan = chart_of(peer, job, status, storage)});
}

void coord_job_send_chart(struct coord_peer *peer, const msg_JobStatus *status)
{
    send_chart(peer, running_job(peer->pool, status), status);
}

/* ---- Quotes */

static void wait_for_model(struct coord_request *request, struct coord_store *store)
{
}

static void send_quote(struct coord_request *request)
{
    struct coord_job *job = ((struct quote *)request)->job;
    struct bytes sample = request->message.quote.sample;
    msg_Task task;

    job->status.tasks = request->message.quote.tasks;
    coord_job_set_inputs(job, request->message.quote.inputs);
    for (struct bytes item;
         job->next_task < WIRE_QUOTE_MAX_TASKS && wire_list_next(&sample, &item) &&
         WIRE_DECODE(item, Task, &task) && coord_slots_used(&job->pool->task_slots) < COORD_MAX_TASKS;
         job->next_task++)
        if (!g_hash_table_contains(job->tasks, GSIZE_TO_POINTER(task.attempt.task)))
            coord_task_add(job, item);
    coord_plan_job(job, SC_JOB_SET);
    send_chart(request->peer, job, &job->status);
    coord_job_remove(job);
}

int coord_quote_answer(struct coord_peer *peer, const msg_Message *message)
{
    int verdict = peer->who.user ? coord_submission_check(peer, &message->quote.spec) : -EBADMSG;
    if (verdict <= 0)
        return verdict;

    struct quote *quote = coord_request_new(sizeof *quote, peer->pool, peer, message);
    quote->job = coord_job_add(peer->pool, peer->who.user, &message->quote.spec, &(msg_JobStatus){0});
    coord_cost_open(quote->job);
    coord_request_submit(&quote->request, wait_for_model, send_quote);
    return 0;
}
