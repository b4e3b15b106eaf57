#include "coordinator/peers/agent.h"

#include "base/clock.h"
#include "base/text.h"
#include "coordinator/events.h"
#include "coordinator/peers/match.h"
#include "coordinator/peers/pilots.h"
#include "coordinator/queue/blame.h"
#include "coordinator/queue/queue.h"
#include "coordinator/store/pilots.h"
#include "sched-core/forecast/history.h"
#include "wire/format/software.h"
#include "wire/format/ticket.h"

/* How long an agent that has lost its connection keeps its attempts. */
#define LEASE_MS 5000
/* How long plans count on a shared agent coming back: over a long weekend. */
#define EXPECTED_BACK_MS (4 * INT64_C(86400000))
#define TRIP_MAX_S 0.5F
#define PROBE_BYTES (512 * KIB)

struct coord_agent *coord_agent_find(const struct coord_pool *pool, uint32_t id)
{
    return g_hash_table_lookup(pool->agents, GUINT_TO_POINTER(id));
}

bool coord_agent_knows_job(const struct coord_agent *agent, uint64_t job)
{
    return g_hash_table_contains(agent->briefed, GSIZE_TO_POINTER(job));
}

/* ---- Sending */

static void flush(void *context)
{
    struct coord_agent *agent = context;

    /* A release must not pass the task that it names; a task given anew has another serial. */
    if (agent->peer && agent->new_tasks->len)
        coord_peer_send(agent->peer, WIRE_MESSAGE(task_batch, bytes_of(agent->new_tasks)));
    if (agent->peer && (agent->releases->len || agent->recalls->len))
        coord_peer_send(agent->peer,
                        WIRE_MESSAGE(release, bytes_of(agent->releases), bytes_of(agent->recalls)));
    g_string_truncate(agent->new_tasks, 0);
    g_string_truncate(agent->releases, 0);
    g_string_truncate(agent->recalls, 0);
}

static void flush_soon(struct coord_agent *agent)
{
    if (agent->new_tasks->len + agent->releases->len + agent->recalls->len >= WIRE_BATCH_BYTES)
        flush(agent);
    else
        wire_timer_start(agent->pool->loop, &agent->flush, 0);
}

static void brief(struct coord_agent *agent, const struct coord_job *job)
{
    if (agent->peer && g_hash_table_add(agent->briefed, GSIZE_TO_POINTER(job->status.id)))
        coord_peer_send(agent->peer, WIRE_MESSAGE(job_brief, job->status.id, job->user, true, job->spec,
                                                  bytes_of(job->inputs), bytes_of_text(job->status.user)));
}

void coord_agent_give(struct coord_agent *agent, const struct coord_job *job, const msg_Task *task)
{
    brief(agent, job);
    WIRE_LIST_ADD(agent->new_tasks, Task, task);
    flush_soon(agent);
}

void coord_agent_recall(struct coord_agent *agent, const msg_Attempt *attempt)
{
    WIRE_LIST_ADD(agent->recalls, Attempt, attempt);
    flush_soon(agent);
}

void coord_agent_release(struct coord_agent *agent, const msg_Attempt *attempt)
{
    WIRE_LIST_ADD(agent->releases, Attempt, attempt);
    flush_soon(agent);
}

void coord_agent_evict(struct coord_agent *agent, const msg_Attempt *attempt)
{
    g_autoptr(GString) list = g_string_new(NULL);

    WIRE_LIST_ADD(list, Attempt, attempt);
    flush(agent);
    if (agent->peer)
        coord_peer_send(agent->peer, WIRE_MESSAGE(release, .evictions = bytes_of(list)));
}

void coord_agent_release_job(struct coord_agent *agent, uint64_t job)
{
    if (!g_hash_table_remove(agent->briefed, GSIZE_TO_POINTER(job)))
        return;
    flush(agent);
    wire_fetcher_cancel(agent->peer->fetcher, job);
    coord_peer_send(agent->peer, WIRE_MESSAGE(release, .job = job));
}

/* Roll call 0 only times the link, so that a distant agent gets a longer queue. */
static void time_link(struct coord_agent *agent)
{
    agent->call_mono_ns = base_mono_ns();
    coord_peer_send(agent->peer, WIRE_MESSAGE(roll_call, 0));
}

static void take_roll_call(struct coord_agent *agent, const msg_RollCall *answer)
{
    if (answer->number) {
        coord_twin_take_answer(agent->peer, answer);
    } else if (agent->call_mono_ns) {
        agent->trip_s = MIN((float)base_seconds_since(agent->call_mono_ns), TRIP_MAX_S);
        agent->call_mono_ns = 0;
        coord_plan_agent(agent, true);
    }
}

/* ---- Coming and going */

static void forget(void *context)
{
    g_autofree struct coord_agent *agent = context;

    coord_plan_event(agent->pool, &(struct sc_event){SC_AGENT_SET, agent->slot});
    g_hash_table_remove(agent->pool->agents, GUINT_TO_POINTER(agent->who.id));
    if (agent->who.is_pilot)
        g_hash_table_remove(agent->pool->machines, GUINT_TO_POINTER(agent->who.id));
    coord_slot_give(&agent->pool->agent_slots, agent->slot);
    wire_timer_stop(&agent->flush);
    wire_timer_stop(&agent->health.term);
    g_hash_table_unref(agent->briefed);
    g_hash_table_unref(agent->cargo);
    buffer_free(agent->new_tasks);
    buffer_free(agent->releases);
    buffer_free(agent->recalls);
}

static void expire(void *context)
{
    struct coord_agent *agent = context;

    while (agent->tasks.length)
        coord_task_lose(g_queue_peek_head(&agent->tasks), agent);
    coord_recovery_note_absent(agent->pool, agent->who.id);
    wire_timer_start(agent->pool->loop, &agent->memory, agent->who.user ? 0 : EXPECTED_BACK_MS);
}

void coord_agent_disconnect(struct coord_agent *agent)
{
    agent->peer->agent = NULL;
    agent->peer = NULL;
    flush(agent);
    g_hash_table_remove_all(agent->briefed);
    coord_plan_agent(agent, false);
    wire_timer_start(agent->pool->loop, &agent->lease, agent->parting == COORD_IN_PEACE ? 0 : LEASE_MS);
}

void coord_agent_expel(struct coord_agent *agent, const char *reason)
{
    /* First, so that a result whose output is cut off is not held for it. */
    g_hash_table_remove(agent->pool->agents, GUINT_TO_POINTER(agent->who.id));
    if (agent->peer)
        coord_peer_refuse(agent->peer, msg_FAULT_ACCESS, "%s", reason);
    wire_timer_stop(&agent->lease);
    expire(agent);
    wire_timer_stop(&agent->memory);
    forget(agent);
}

static struct coord_agent *add_agent(struct coord_pool *pool, const struct coord_member *who)
{
    struct coord_agent *agent = g_new(struct coord_agent, 1);

    *agent = (struct coord_agent){
        .pool = pool,
        .who = *who,
        .slot = coord_slot_take(&pool->agent_slots, agent),
        .briefed = g_hash_table_new(NULL, NULL),
        .new_tasks = g_string_new(NULL),
        .releases = g_string_new(NULL),
        .recalls = g_string_new(NULL),
        .cargo = g_hash_table_new(NULL, NULL),
        .flush = {flush, agent},
        .lease = {expire, agent},
        .memory = {forget, agent},
    };
    coord_health_init(agent);
    g_hash_table_insert(pool->agents, GUINT_TO_POINTER(who->id), agent);
    return agent;
}

/* Reads again the tasks of the attempts that the agent reports, since a restart leaves none in memory. */
static void read_held_tasks(struct coord_request *request, struct coord_store *store)
{
    struct bytes attempts = request->message.registration.attempts;
    g_autoptr(GString) storage = g_string_new(NULL);
    msg_JobStatus status = {0};

    request->who.is_pilot = coord_store_is_pilot(store, request->who.id);
    coord_store_set_facts(store, request->who.id, &request->message.registration.facts);
    coord_store_set_present(store, request->who.id, true);
    request->who.service = coord_store_get_service(store, request->who.id);
    for (msg_Attempt attempt; WIRE_LIST_NEXT(&attempts, Attempt, &attempt);) {
        if (!coord_attempt_is_genuine(request->pool, request->who.id, &attempt))
            continue;
        if (status.id != attempt.job)
            coord_store_get_status(store, attempt.job, COORD_COMMAND, storage, &status);
        if (status.state == msg_JOB_RUNNING && attempt.serial >= status.first_serial &&
            attempt.task < status.tasks)
            coord_store_get_tasks(store, attempt.job, status.spec.axes, &attempt.task, attempt.task + 1, 1,
                                  request->out);
    }
}

static void adopt_attempts(struct coord_agent *agent, struct bytes attempts, struct bytes tasks)
{
    g_autoptr(GHashTable) reported = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) forgotten = g_ptr_array_new();

    coord_task_add_all(agent->pool, tasks);
    for (msg_Attempt attempt; WIRE_LIST_NEXT(&attempts, Attempt, &attempt);) {
        struct coord_task *task =
            agent->service == msg_SERVICE_QUARANTINED ? NULL : coord_task_adopt(agent, &attempt);
        if (task) {
            g_hash_table_add(reported, task);
            brief(agent, task->job);
        } else {
            coord_agent_release(agent, &attempt);
        }
    }
    for (const GList *node = agent->tasks.head; node; node = node->next)
        if (!g_hash_table_contains(reported, node->data))
            g_ptr_array_add(forgotten, node->data);
    for (guint i = 0; i < forgotten->len; i++)
        coord_task_lose(forgotten->pdata[i], agent);
}

static void take_facts(struct coord_agent *agent, const msg_Facts *facts)
{
    coord_match_note(agent->pool, &agent->who, facts);
    agent->facts = *facts;
    agent->facts.folders = (struct bytes){0};
    agent->facts.mpi.has_open_mpi &= agent->who.role == msg_ROLE_AGENT;
}

static void on_registered(struct coord_request *request)
{
    const msg_Registration *registration = &request->message.registration;
    struct coord_peer *peer = request->peer;
    struct coord_agent *agent = coord_agent_find(request->pool, request->who.id);

    if (!agent && request->who.is_pilot && coord_pilots_refuse(peer))
        coord_recovery_note_absent(request->pool, request->who.id);
    if (!agent && coord_slots_used(&request->pool->agent_slots) >= COORD_MAX_AGENTS)
        coord_peer_refuse(peer, msg_FAULT_REQUEST, "the pool is full: it holds %d agents.", COORD_MAX_AGENTS);
    if (!peer->link || peer->agent)
        return;
    if (!agent)
        agent = add_agent(request->pool, &request->who);
    if (agent->peer)
        coord_twin_refuse(agent->peer);

    wire_timer_stop(&agent->lease);
    wire_timer_stop(&agent->memory);
    agent->peer = peer;
    agent->call_mono_ns = 0;
    agent->pool->n_arrivals += agent->who.role == msg_ROLE_AGENT;
    take_facts(agent, &registration->facts);
    agent->outlook = registration->outlook;
    agent->service = request->who.service;
    peer->agent = agent;
    /* It gets work only after the answer to its Registration. */
    coord_plan_agent(agent, false);
    coord_bars_review(agent);
    coord_blame_return(agent, registration->crashed);
    adopt_attempts(agent, registration->attempts, bytes_of(request->out));
    agent->parting = COORD_SILENTLY;
    coord_recovery_note_back(agent->pool, agent->who.id);
    flush(agent);
    coord_peer_send(peer, WIRE_MESSAGE(release, .registered = true));
    coord_plan_agent(agent, true);
    coord_event_log(agent->pool, "%s %s is here, from %s, with %u core%s", wire_role_name(agent->who.role),
                    agent->who.name, peer->address, agent->facts.cores, base_plural(agent->facts.cores));
}

static bool are_sound(const msg_Facts *facts)
{
    return facts->cores >= 1 && facts->cores <= WIRE_MAX_CORES && facts->index > 0 && facts->index < 1000 &&
           wire_folders_are_valid(facts->folders) && facts->mpi.port <= UINT16_MAX;
}

int coord_agent_register(struct coord_peer *peer, const msg_Message *message)
{
    return coord_request(peer, message, read_held_tasks, on_registered);
}

static int handle_registration(struct coord_peer *peer, const msg_Message *message)
{
    const struct coord_agent *agent = coord_agent_find(peer->pool, peer->who.id);

    if (peer->agent || !are_sound(&message->registration.facts))
        return -EBADMSG;
    return agent && agent->peer ? coord_twin_hold(peer, message, agent->peer)
                                : coord_agent_register(peer, message);
}

/* ---- Forecasts */

static void store_facts(struct coord_request *request, struct coord_store *store)
{
    coord_store_set_facts(store, request->who.id, &request->message.forecast.facts);
}

static int take_forecast(struct coord_agent *agent, const msg_Message *message)
{
    const msg_Forecast *forecast = &message->forecast;

    if (!are_sound(&forecast->facts) || forecast->steps.size != 3 * (size_t)SC_WEEK_SLOTS)
        return -EBADMSG;
    if (!agent->call_mono_ns)
        time_link(agent);
    agent->free_day = 0;
    for (size_t i = 0; i < SC_DAY_SLOTS; i++)
        agent->free_day += sc_free_of(forecast->steps.data[3 * i]) *
                           sc_free_of(forecast->steps.data[3 * i + 1]) / SC_DAY_SLOTS;
    if (agent->who.role != msg_ROLE_POOL)
        coord_week_take(&agent->week, forecast, base_unix_s());
    coord_plan_forecast(agent, forecast);
    if (forecast->facts.index == agent->facts.index &&
        forecast->facts.disk_bytes == agent->facts.disk_bytes && forecast->facts.cores == agent->facts.cores)
        return 0;
    take_facts(agent, &forecast->facts);
    coord_plan_agent(agent, true);
    return coord_request(agent->peer, message, store_facts, NULL);
}

int coord_agent_handle(struct coord_peer *peer, const msg_Message *message)
{
    if (message->which_body == msg_Message_registration_tag)
        return handle_registration(peer, message);
    if (!peer->agent)
        return -EBADMSG;
    coord_pilots_watch(peer->agent, message);
    if (message->which_body == msg_Message_result_batch_tag)
        return coord_result_take_all(peer->agent, message->result_batch.results);
    if (message->which_body == msg_Message_checkpoint_tag)
        return coord_checkpoint_take(peer->agent, &message->checkpoint);
    if (message->which_body == msg_Message_tail_tag)
        return coord_inspection_take_tail(peer->agent, &message->tail);
    if (message->which_body == msg_Message_forecast_tag)
        return take_forecast(peer->agent, message);
    if (message->which_body == msg_Message_probe_tag && peer->who.role == msg_ROLE_POOL) {
        g_autofree void *zeros = g_malloc0(PROBE_BYTES);
        coord_peer_send(peer, WIRE_MESSAGE(probe, bytes_at(zeros, PROBE_BYTES)));
        return 0;
    }
    if (message->which_body == msg_Message_roll_call_tag) {
        take_roll_call(peer->agent, &message->roll_call);
        return 0;
    }
    if (message->which_body == msg_Message_farewell_tag) {
        peer->agent->parting = COORD_IN_PEACE;
        coord_peer_send(peer, WIRE_MESSAGE(farewell, 0));
        return 0;
    }
    if (message->which_body != msg_Message_outlook_tag)
        return -EBADMSG;

    peer->agent->outlook = message->outlook;
    coord_plan_agent(peer->agent, true);
    return 0;
}
