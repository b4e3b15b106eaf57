/* Files between peers and the store: who may read which, and keeping what arrives. */
#include <unistd.h>

#include "coordinator/neighbours/neighbour.h"
#include "coordinator/peers/agent.h"
#include "coordinator/peers/peer.h"

struct lookup {
    struct coord_request request;
    struct wire_read *read;
    const msg_Want *want;
    bool found;
    char *path;
};

struct arrival {
    struct coord_peer *peer;
    uint64_t job;
    msg_Blob blob;
    char *path; /* NULL for a small file */
    void (*done)(struct coord_peer *peer, void *context, int error);
    void *context;
    int error;
    msg_Checkpoint checkpoint; /* with a blob, if the file is one */
};

struct keeping {
    struct coord_request request;
    struct arrival *arrival;
};

static void look_up(struct coord_request *request, struct coord_store *store)
{
    struct lookup *lookup = (struct lookup *)request;
    lookup->found =
        coord_store_find_file(store, lookup->want->job, lookup->want->hash, &lookup->path, request->out);
}

static void answer(struct coord_request *request)
{
    struct lookup *lookup = (struct lookup *)request;

    if (lookup->found && !lookup->path)
        wire_read_memory(lookup->read, bytes_of(request->out));
    else
        wire_read_file(lookup->read, lookup->path);
    g_free(lookup->path);
}

void coord_transfer_locate(void *context, struct wire_read *read, const msg_Want *want)
{
    struct coord_peer *peer = context;

    if (peer->agent ? !coord_agent_knows_job(peer->agent, want->job) : want->job != peer->job) {
        wire_read_file(read, NULL);
        return;
    }

    if (want->job >= COORD_LENT_JOBS) {
        coord_lent_file_serve(coord_loan_of(peer->pool, want->job), read, want);
        return;
    }

    /* The server's window bounds these, so they do not count against the peer. */
    struct lookup *lookup = coord_request_new(sizeof *lookup, peer->pool, NULL, NULL);
    lookup->read = read;
    lookup->want = want;
    coord_request_submit(&lookup->request, look_up, answer);
}

static void conclude(struct arrival *arrival)
{
    arrival->done(arrival->peer, arrival->context, arrival->error);
    coord_peer_release(arrival->peer);
    g_free(arrival->path);
    g_free(arrival);
}

static void keep(struct coord_request *request, struct coord_store *store)
{
    struct arrival *arrival = ((struct keeping *)request)->arrival;

    if (arrival->checkpoint.has_blob)
        arrival->error =
            coord_store_set_checkpoint(store, &arrival->checkpoint, arrival->path, bytes_of(request->in));
    else
        arrival->error =
            coord_store_add_file(store, arrival->job, &arrival->blob, arrival->path, bytes_of(request->in));
    if (arrival->error < 0 && arrival->path)
        unlink(arrival->path);
}

static void on_kept(struct coord_request *request)
{
    conclude(((struct keeping *)request)->arrival);
}

/* Whoever is told of it has to hold it. */
static void keep_for_neighbour(struct arrival *arrival)
{
    struct coord_loan *loan = coord_loan_of(arrival->peer->pool, arrival->job);
    g_autoptr(GPtrArray) need = loan ? coord_need_of_output(loan, &arrival->blob, arrival->path) : NULL;

    if (!need) {
        arrival->error = -ESTALE;
        unlink(arrival->path);
    }
    conclude(arrival);
}

static void on_fetched(void *context, int error, struct bytes content)
{
    struct arrival *arrival = context;

    arrival->error = error;
    if (error < 0 || arrival->job >= COORD_LENT_JOBS) {
        (error < 0 ? conclude : keep_for_neighbour)(arrival);
        return;
    }

    struct keeping *keeping = coord_request_new(sizeof *keeping, arrival->peer->pool, NULL, NULL);
    keeping->arrival = arrival;
    bytes_append(keeping->request.in, content);
    coord_request_submit(&keeping->request, keep, on_kept);
}

static void fetch(struct arrival what)
{
    struct coord_peer *peer = g_rc_box_acquire(what.peer);
    bool is_lent = what.job >= COORD_LENT_JOBS;

    what.path = what.blob.size > COORD_SMALL_FILE_BYTES || is_lent
                    ? coord_store_incoming_path(&peer->pool->store)
                    : NULL;
    wire_fetch(peer->fetcher,
               &(struct wire_fetch_order){what.job, what.blob, what.path, what.path && !is_lent, on_fetched,
                                          g_memdup2(&what, sizeof what)});
}

void coord_transfer_fetch(struct coord_peer *peer, uint64_t job, const msg_Blob *blob,
                          void (*done)(struct coord_peer *peer, void *context, int error), void *context)
{
    fetch((struct arrival){peer, job, *blob, .done = done, .context = context});
}

void coord_transfer_fetch_checkpoint(struct coord_peer *peer, const msg_Checkpoint *checkpoint,
                                     void (*done)(struct coord_peer *peer, void *context, int error),
                                     void *context)
{
    fetch((struct arrival){peer, checkpoint->attempt.job, checkpoint->blob, .done = done, .context = context,
                           .checkpoint = *checkpoint});
}
