/* Questions that need no session: the pool's offer, jobs, a job's status; and cancelling. */
#include "coordinator/events.h"
#include "coordinator/peers/agent.h"
#include "coordinator/peers/match.h"
#include "coordinator/peers/peer.h"
#include "coordinator/queue/queue.h"

static void list_agents(struct coord_request *request, struct coord_store *store)
{
    coord_store_list_agents(store, &request->who, request->out);
}

void coord_query_complete_offer(const struct coord_pool *pool, const struct coord_member *who,
                                msg_AgentOffer *offer, msg_Offer *totals)
{
    const struct coord_agent *agent = coord_agent_find(pool, offer->id);

    if (!agent || !agent->peer)
        return;

    uint32_t running = sc_planner_running_on(pool->planner, agent->slot);
    offer->online = true;
    offer->quarantined = agent->health.is_quarantined;
    offer->has_outlook = who->role == msg_ROLE_ADMIN || offer->personal;
    offer->running = offer->has_outlook ? running : 0;
    offer->outlook = agent->outlook;
    offer->free_day = offer->has_outlook ? agent->free_day : 0;
    totals->free_cores += offer->service == msg_SERVICE_IN && !offer->is_pool ? agent->outlook.free_cores : 0;
    totals->running += running;
}

static void send_offer(struct coord_request *request)
{
    g_autoptr(GString) agents = g_string_new(NULL);
    struct bytes stored = bytes_of(request->out);
    msg_Offer totals = {0};

    for (msg_AgentOffer offer; WIRE_LIST_NEXT(&stored, AgentOffer, &offer);) {
        coord_query_complete_offer(request->pool, &request->who, &offer, &totals);
        WIRE_LIST_ADD(agents, AgentOffer, &offer);
    }
    coord_peer_send(request->peer, WIRE_MESSAGE(offer, bytes_of(agents), totals.free_cores, totals.running));
}

static void list_jobs(struct coord_request *request, struct coord_store *store)
{
    coord_store_list_jobs(store, &request->who, request->out);
}

static void send_jobs(struct coord_request *request)
{
    g_autoptr(GString) jobs = g_string_new(NULL);
    g_autofree uint32_t *running = coord_job_count_running(request->pool);
    struct bytes stored = bytes_of(request->out);

    for (msg_JobStatus status; WIRE_LIST_NEXT(&stored, JobStatus, &status);) {
        coord_job_complete_status(request->pool, running, &status);
        WIRE_LIST_ADD(jobs, JobStatus, &status);
    }
    coord_peer_send(request->peer, WIRE_MESSAGE(job_list, bytes_of(jobs)));
}

/* Answers leave in the order of their questions. */
static void keep_turn(struct coord_request *request, struct coord_store *store)
{
}

static void send_events(struct coord_request *request)
{
    coord_events_list(request->pool, &request->who, request->out);
    coord_peer_send(request->peer, WIRE_MESSAGE(event_list, bytes_of(request->out)));
}

static void get_status(struct coord_request *request, struct coord_store *store)
{
    uint64_t named = request->message.query.job;

    if (!coord_request_find_job(request, named ? named : request->job, false))
        return;
    if (request->message.query.kind == msg_QUERY_CANCEL)
        coord_store_cancel_job(store, request->job);
    coord_store_get_status(store, request->job, COORD_FAILURES, request->out, &request->status);
}

static void send_plan(struct coord_request *request)
{
    g_autoptr(GString) failures = coord_alias_results(request->peer, request->status.failures);
    msg_Message message = {.which_body = msg_Message_plan_tag};

    message.plan = coord_job_plan(request->pool, &request->status);
    message.plan.status.failures = bytes_of(failures);
    coord_peer_send(request->peer, &message);
}

static void send_chart(struct coord_request *request)
{
    request->status.failures.size = 0;
    coord_job_send_chart(request->peer, &request->status);
}

static int send_site(struct coord_peer *peer)
{
    g_autoptr(GString) folders = g_string_new(NULL);

    coord_match_list_folders(peer->pool, peer->who.user, folders);
    coord_peer_send(peer, WIRE_MESSAGE(site, bytes_of(folders)));
    return 0;
}

int coord_query_answer(struct coord_peer *peer, const msg_Message *message)
{
    switch (message->query.kind) {
    case msg_QUERY_OFFER:
        return coord_request(peer, message, list_agents, send_offer);
    case msg_QUERY_JOBS:
        return coord_request(peer, message, list_jobs, send_jobs);
    case msg_QUERY_CANCEL:
        /* What has finished by now is kept. */
        coord_result_commit_all(peer->pool);
        return coord_request(peer, message, get_status, send_plan);
    case msg_QUERY_HOLD:
    case msg_QUERY_RELEASE:
    case msg_QUERY_REMOVE:
        return coord_control_answer(peer, message);
    case msg_QUERY_STATUS:
        return coord_request(peer, message, get_status, send_plan);
    case msg_QUERY_PLAN:
        return coord_request(peer, message, get_status, send_chart);
    case msg_QUERY_EVENTS:
        return coord_request(peer, message, keep_turn, send_events);
    case msg_QUERY_SHARES:
        return coord_share_answer(peer, message);
    case msg_QUERY_SITE:
        return send_site(peer);
    default:
        return -EBADMSG;
    }
}
