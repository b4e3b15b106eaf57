/* Has a job stage again, so that the tasks which have not succeeded run with new inputs and software. It
 * keeps its number, its values and its successes. */
#include "coordinator/peers/peer.h"
#include "coordinator/queue/queue.h"

static void store_reopening(struct coord_request *request, struct coord_store *store)
{
    uint64_t first_serial = request->status.first_serial;

    coord_store_reopen_job(store, request->job, first_serial);
    coord_store_set_spec(store, request->job, &request->message.reopen.spec);
    coord_store_get_status(store, request->job, COORD_COUNTS, NULL, &request->status);
    /* If it has been removed meanwhile, the live job must follow all the same. */
    request->status.first_serial = first_serial;
}

static void confirm(struct coord_request *request)
{
    coord_peer_send(request->peer, WIRE_MESSAGE(reopen, 0));
}

static void read_job(struct coord_request *request, struct coord_store *store)
{
    if (!coord_request_find_job(request, request->job, true))
        return;
    coord_store_get_status(store, request->job, COORD_COUNTS, NULL, &request->status);
    coord_store_get_spec(store, request->job, request->out);
}

static bool renew_spec(const struct coord_request *request, msg_JobSpec *out_spec)
{
    const msg_JobSpec *new = &request->message.reopen.spec;

    if (!WIRE_DECODE(bytes_of(request->out), JobSpec, out_spec))
        return false;
    out_spec->programs = new->programs;
    out_spec->bundles = new->bundles;
    out_spec->has_needs = new->has_needs;
    out_spec->needs = new->needs;
    out_spec->has_site = new->has_site;
    out_spec->site = new->site;
    return true;
}

static void reopen(struct coord_request *request)
{
    struct coord_peer *peer = request->peer;
    struct coord_pool *pool = request->pool;
    struct coord_job *job = coord_job_find(pool, request->job);
    msg_JobSpec spec;

    if (job && (job->status.open || job->status.awaiting != msg_AWAITING_SHIPMENT))
        coord_peer_refuse(peer, msg_FAULT_REQUEST, "job %lu has not ended.\nWait for it, or cancel it first.",
                          request->job);
    else if (request->status.done == request->status.tasks)
        coord_peer_refuse(peer, msg_FAULT_REQUEST, "job %lu has no task left to run.", request->job);
    if (!peer->link || peer->submission || !renew_spec(request, &spec) ||
        coord_submission_check(peer, &spec) <= 0)
        return;

    /* The live job comes first, and keeps a second reopening out. */
    msg_JobStatus staging = {.id = request->job, .open = true, .first_serial = ++pool->last_serial};
    if (job)
        coord_job_remove(job);
    coord_job_add(pool, peer->who.user, &spec, &staging);
    coord_submission_resume(peer, request->status.tasks);

    struct coord_request *next =
        coord_request_new(sizeof *next, pool, peer, WIRE_MESSAGE(reopen, true, spec));
    next->status = staging;
    coord_request_submit(next, store_reopening, confirm);
}

int coord_reopening_start(struct coord_peer *peer, const msg_Message *message)
{
    return peer->job && !peer->submission ? coord_request(peer, message, read_job, reopen) : -EBADMSG;
}
