#include "coordinator/peers/pilots.h"

#include <math.h>

#include "coordinator/queue/queue.h"
#include "coordinator/store/pilots.h"

bool coord_pilots_refuse(struct coord_peer *peer)
{
    if (peer->pool->options.refuses_pilots)
        coord_peer_refuse(
            peer, msg_FAULT_REQUEST,
            "this pool takes no pilots.\nIts admin can allow them, by leaving out refuse-pilots.");
    return peer->pool->options.refuses_pilots;
}

/* ---- The backlog */

/* Why no pilot of so many cores could run the job's tasks, or NULL. */
static const char *unfitness(const msg_JobSpec *spec, uint32_t cores)
{
    if (spec->has_mpi)
        return "they run no MPI programs.";
    if (spec->site.sandbox || spec->site.folders.size)
        return "it needs files from outside its working folder.";
    if (wire_task_cores(spec, &(msg_Traits){0}) > cores)
        return "its tasks need more cores than a pilot has.\nRaise --cores.";
    return NULL;
}

/* Tasks that would start now on a free core; a frozen one would move there. */
static uint64_t count_waiting(const struct coord_job *job)
{
    const msg_JobStatus *status = &job->status;

    if (status->state != msg_JOB_RUNNING || status->held || status->awaiting ||
        job->pace != COORD_PACE_FREE || coord_job_is_halting(job))
        return 0;

    struct sc_standing standing = sc_planner_standing(job->pool->planner, job->slot);
    uint64_t left = status->tasks - MIN(status->done + status->failed + job->n_ending, status->tasks);
    uint64_t startable = job->spec.max_running ? MIN(left, job->spec.max_running) : left;
    return startable - MIN(standing.running - MIN(standing.frozen, standing.running), startable);
}

static void measure(const struct coord_pool *pool, uint32_t user, msg_Backlog *backlog)
{
    double pilots = 0;

    for (uint32_t slot = 0; slot < pool->job_slots.items->len; slot++) {
        const struct coord_job *job = coord_slot_item(&pool->job_slots, slot);
        if (!job || !job->status.id || job->user != user)
            continue;

        const char *reason = unfitness(&job->spec, backlog->cores);
        if (!reason) {
            uint64_t waiting = count_waiting(job);
            uint32_t lanes = backlog->cores / wire_task_cores(&job->spec, &(msg_Traits){0});
            backlog->jobs++;
            backlog->tasks += waiting;
            pilots += (double)waiting / lanes;
        } else if (job->status.id > backlog->unfit_job) {
            backlog->unfit_job = job->status.id;
            backlog->unfit_reason = bytes_of_text(reason);
        }
    }
    backlog->wanted_pilots = (uint32_t)fmin(ceil(pilots), WIRE_MAX_PILOTS);
}

static void review_pilots(struct coord_request *request, struct coord_store *store)
{
    struct bytes asked = request->message.backlog.pilots;
    msg_Pilot pilot;

    for (unsigned n = 0; n < WIRE_MAX_PILOTS && WIRE_LIST_NEXT(&asked, Pilot, &pilot); n++) {
        coord_store_review_pilot(store, request->who.user, &pilot);
        WIRE_LIST_ADD(request->out, Pilot, &pilot);
    }
}

static void send_backlog(struct coord_request *request)
{
    g_autoptr(GString) pilots = g_string_new(NULL);
    struct bytes stored = bytes_of(request->out);

    for (msg_Pilot pilot; WIRE_LIST_NEXT(&stored, Pilot, &pilot);) {
        const struct coord_agent *agent = coord_agent_find(request->pool, pilot.agent);
        pilot.running = agent ? agent->tasks.length : 0;
        WIRE_LIST_ADD(pilots, Pilot, &pilot);
    }

    msg_Message *answer = WIRE_MESSAGE(backlog, request->message.backlog.cores, bytes_of(pilots));
    measure(request->pool, request->who.user, &answer->backlog);
    coord_peer_send(request->peer, answer);
}

/* ---- Tokens */

static void invite(struct coord_request *request, struct coord_store *store)
{
    g_string_set_size(request->out, WIRE_SECRET_BYTES);
    wire_random(request->out->str, WIRE_SECRET_BYTES);
    if (coord_store_invite_pilot(store, &request->who, request->message.pilot.number,
                                 bytes_of(request->out)) < 0)
        request->why = g_strdup("you have had too many pilots in the last minutes.\nWait half an hour, and "
                                "then use fewer, with more --cores or a longer --time.");
}

static void send_secret(struct coord_request *request)
{
    coord_peer_send(request->peer,
                    WIRE_MESSAGE(pilot, request->message.pilot.number, .secret = bytes_of(request->out)));
}

int coord_pilots_answer(struct coord_peer *peer, const msg_Message *message)
{
    if (!peer->who.user || peer->local)
        return -EBADMSG;
    if (coord_pilots_refuse(peer))
        return 0;
    return message->which_body == msg_Message_backlog_tag
               ? coord_request(peer, message, review_pilots, send_backlog)
               : coord_request(peer, message, invite, send_secret);
}

/* ---- Work */

static bool shows_work(const msg_Message *message)
{
    if (message->which_body != msg_Message_result_batch_tag)
        return message->which_body == msg_Message_checkpoint_tag;

    struct bytes results = message->result_batch.results;
    for (msg_Result result; WIRE_LIST_NEXT(&results, Result, &result);)
        if (result.outcome < msg_OUTCOME_RETURNED)
            return true;
    return false;
}

static void store_work(struct coord_request *request, struct coord_store *store)
{
    coord_store_note_pilot_work(store, request->who.id);
}

void coord_pilots_watch(struct coord_agent *agent, const msg_Message *message)
{
    if (!agent->who.is_pilot || agent->has_worked || !shows_work(message))
        return;
    agent->has_worked = true;
    coord_request(agent->peer, NULL, store_work, NULL);
}
