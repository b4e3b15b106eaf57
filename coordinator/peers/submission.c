/* Taking in a job: its spec, values and inputs, then the files that the store lacks. Tasks come to exist only
 * when a Grow is committed, after everything that they need. */
#include "coordinator/peers/match.h"
#include "coordinator/peers/peer.h"
#include "coordinator/queue/queue.h"
#include "coordinator/store/quotas.h"

#define FILES_PER_ROUND 2048
#define LISTS_MAX_BYTES (4 * GIB)
#define ROOM_RETRY_MS 200

struct coord_submission {
    uint32_t n_axes;
    uint64_t counts[WIRE_MAX_AXES];
    uint64_t kept_tasks; /* of a reopened job, which takes no values */
    size_t longest_bytes[WIRE_MAX_AXES];
    uint64_t lists_bytes; /* of all its values and inputs */
    double stated_s;      /* the sum of the costs that its values state, */
    uint64_t n_stated;    /* and their number */
    uint64_t skipped_end; /* past the last task that is skipped */
    bool has_grown, closed, in_rounds;

    /* A round looks for missing files and fetches them; one that finds none commits the Grow that waits. */
    bool in_round, needs_round, grow_waits;
    uint64_t tasks; /* of that Grow */
    uint64_t file_cursor;
    unsigned n_fetching;
    bool has_room; /* for that Grow, in its user's quota; no file is fetched before */
    struct wire_timer retry;
};

struct page {
    struct coord_request request;
    uint64_t first, count;
    bool in_rounds;
};

struct round {
    struct coord_request request;
    uint64_t file_cursor, tasks;
    bool grow, last;
    uint64_t delivered;
    enum coord_room room;
};

static void store_job(struct coord_request *request, struct coord_store *store)
{
    coord_store_add_job(store, request->job, request->who.user, &request->message.session.spec);
    if (request->message.session.spec.waits)
        request->why =
            coord_store_set_earlier(store, request->job, request->who.user, &request->message.session.spec);
}

int coord_submission_check(struct coord_peer *peer, const msg_JobSpec *spec)
{
    struct coord_pool *pool = peer->pool;

    if (!coord_spec_is_valid(spec) || spec->in_place != pool->embedded)
        return -EBADMSG;
    if (peer->who.user >= COORD_MAX_USERS)
        return coord_peer_refuse(peer, msg_FAULT_REQUEST, "a pool serves at most %d users.", COORD_MAX_USERS);
    if (coord_slots_used(&pool->job_slots) >= COORD_MAX_JOBS ||
        coord_job_count_of(pool, peer->who.user) >= COORD_MAX_JOBS_PER_USER)
        return coord_peer_refuse(
            peer, msg_FAULT_REQUEST,
            "too many jobs are unfinished: the limits are %d for you and %d for the pool.\n"
            "Wait for some, or give one job many tasks.",
            COORD_MAX_JOBS_PER_USER, COORD_MAX_JOBS);

    g_autofree char *refusal = coord_match_refusal(pool, peer->who.user, spec);
    return refusal ? coord_peer_refuse(peer, msg_FAULT_REQUEST, "%s", refusal) : 1;
}

int coord_submission_start(struct coord_peer *peer, const msg_Message *message)
{
    struct coord_pool *pool = peer->pool;
    const msg_JobSpec *spec = &message->session.spec;
    int verdict = coord_submission_check(peer, spec);

    if (verdict <= 0)
        return verdict;
    peer->job = ++pool->last_job;
    peer->submission = g_new0(struct coord_submission, 1);
    peer->submission->n_axes = spec->axes;
    peer->submission->in_rounds = spec->kind == msg_TASK_OPAQUE;
    coord_job_add(pool, peer->who.user, spec, &(msg_JobStatus){.id = peer->job, .open = true});
    return coord_request(peer, message, store_job, NULL);
}

void coord_submission_resume(struct coord_peer *peer, uint64_t tasks)
{
    peer->submission = g_new0(struct coord_submission, 1);
    peer->submission->kept_tasks = tasks;
}

void coord_submission_take_up(struct coord_peer *peer, uint64_t tasks)
{
    peer->submission = g_new(struct coord_submission, 1);
    *peer->submission =
        (struct coord_submission){1, {tasks}, .has_grown = true, .in_rounds = true, .tasks = tasks};
}

/* ---- Rounds */

static void start_round(struct coord_peer *peer);

static void end_round(struct coord_peer *peer)
{
    peer->submission->in_round = false;
    start_round(peer);
}

static void repeat_round(void *context)
{
    struct coord_peer *peer = context;

    peer->submission->needs_round = true;
    end_round(peer);
}

static void on_file(struct coord_peer *peer, void *unused, int error)
{
    if (error == -ENODATA || error == -EBADMSG)
        coord_peer_refuse(
            peer, msg_FAULT_REQUEST,
            "an input file changed while it was being sent.\nRun the job again once it is at rest.");
    else if (error < 0)
        coord_peer_refuse(peer, msg_FAULT_STORAGE,
                          "the coordinator cannot store an input file: %s.\nTell the pool's admin.",
                          wire_fetch_explain(error));
    else if (peer->submission && --peer->submission->n_fetching == 0)
        end_round(peer);
}

static void run_round(struct coord_request *request, struct coord_store *store)
{
    struct round *round = (struct round *)request;

    if (round->room != COORD_ROOM_ENOUGH) {
        coord_store_set_delivered(store, request->job, round->delivered, false);
        round->room = coord_store_open_intake(store, request->job, round->file_cursor, &request->why);
    }
    if (round->room != COORD_ROOM_ENOUGH)
        return;
    coord_store_get_missing(store, request->job, &round->file_cursor, FILES_PER_ROUND, request->out);
    if (request->out->len == 0 && round->grow) {
        coord_store_grow_job(store, request->job, round->tasks, round->last);
        coord_store_close_intake(store, request->job);
    }
    coord_store_get_status(store, request->job, COORD_COUNTS, NULL, &request->status);
    if (coord_state_is_final(request->status.state))
        g_string_truncate(request->out, 0);
}

static void on_round(struct coord_request *request)
{
    const struct round *round = (const struct round *)request;
    struct coord_peer *peer = request->peer;
    struct coord_submission *submission = peer->submission;
    struct bytes missing = bytes_of(request->out);

    if (!submission)
        return;
    submission->has_room = round->room == COORD_ROOM_ENOUGH;
    if (!submission->has_room) {
        submission->retry = (struct wire_timer){repeat_round, peer};
        wire_timer_start(peer->pool->loop, &submission->retry,
                         round->room == COORD_ROOM_COMING ? 0 : ROOM_RETRY_MS);
        return;
    }
    submission->file_cursor = round->file_cursor;
    for (msg_Blob blob; WIRE_LIST_NEXT(&missing, Blob, &blob); submission->n_fetching++)
        coord_transfer_fetch(peer, peer->job, &blob, on_file, NULL);
    if (submission->n_fetching) {
        submission->needs_round = true;
        return;
    }
    if (round->grow) {
        submission->grow_waits = submission->has_room = false;
        coord_peer_send(peer, WIRE_MESSAGE(accepted, peer->job, request->status.tasks, !request->status.open,
                                           request->status.created_unix_s));
    }
    end_round(peer);
}

static void start_round(struct coord_peer *peer)
{
    struct coord_submission *submission = peer->submission;

    if (submission->in_round || !submission->needs_round)
        return;
    submission->in_round = true;
    submission->needs_round = false;

    struct round *round = coord_request_new(sizeof *round, peer->pool, peer, NULL);
    round->file_cursor = submission->file_cursor;
    round->grow = submission->grow_waits;
    round->tasks = submission->tasks;
    round->last = submission->closed;
    round->delivered = peer->cursor;
    round->room = submission->has_room ? COORD_ROOM_ENOUGH : COORD_ROOM_NONE;
    coord_request_submit(&round->request, run_round, on_round);
}

/* ---- Messages */

static void store_values(struct coord_request *request, struct coord_store *store)
{
    const struct page *page = (const struct page *)request;

    if (!coord_request_find_job(request, request->job, true))
        return;
    if (page->in_rounds)
        coord_store_forget_rounds(store, request->job, page->count);
    coord_store_add_values(store, request->job, &request->message.values, page->first, page->count);
}

static int add_values(struct coord_peer *peer, const msg_Message *message)
{
    struct coord_submission *submission = peer->submission;
    struct bytes items = message->values.items, traits = message->values.traits;
    uint32_t axis = message->values.axis - 1;
    uint64_t count = 0, n_traits = 0;

    if (axis >= (submission->has_grown ? 1 : submission->n_axes))
        return -EBADMSG;
    for (struct bytes item; wire_list_next(&items, &item); count++)
        submission->longest_bytes[axis] = MAX(submission->longest_bytes[axis], item.size);
    for (msg_Traits each; WIRE_LIST_NEXT(&traits, Traits, &each); n_traits++) {
        submission->stated_s += coord_stated_s(&each);
        submission->n_stated++;
    }
    if (items.size || traits.size || count == 0 || (n_traits && n_traits != count))
        return -EBADMSG;

    struct page *page = coord_request_new(sizeof *page, peer->pool, peer, message);
    page->first = submission->counts[axis];
    page->count = count;
    page->in_rounds = submission->in_rounds;
    submission->counts[axis] += count;
    coord_request_submit(&page->request, store_values, NULL);
    return 0;
}

static void store_inputs(struct coord_request *request, struct coord_store *store)
{
    if (coord_request_find_job(request, request->job, true))
        coord_store_add_inputs(store, request->job, request->message.inputs.items);
}

static int add_inputs(struct coord_peer *peer, const msg_Message *message)
{
    struct bytes items = message->inputs.items;

    if (!coord_inputs_are_valid(items))
        return -EBADMSG;
    for (msg_Input input; peer->submission->has_grown && WIRE_LIST_NEXT(&items, Input, &input);)
        if (input.axis == WIRE_AXIS_JOB)
            return -EBADMSG;

    return coord_request(peer, message, store_inputs, NULL);
}

static void store_skips(struct coord_request *request, struct coord_store *store)
{
    const msg_Skip *skip = &request->message.skip;
    g_autoptr(GString) results = g_string_new(NULL);

    for (size_t i = 0; i < skip->tasks.size * 8; i++)
        if (skip->tasks.data[i / 8] >> i % 8 & 1)
            WIRE_LIST_ADD(results, Result,
                          (&(msg_Result){true, {request->job, skip->first + i}, .skipped = true}));
    coord_store_add_results(store, request->job, bytes_of(results));
}

static int add_skips(struct coord_peer *peer, const msg_Message *message)
{
    struct coord_submission *submission = peer->submission;
    const msg_Skip *skip = &message->skip;

    if (submission->has_grown || skip->first < submission->skipped_end ||
        skip->first >= WIRE_MAX_RESUMED_TASKS || skip->tasks.size > WIRE_SKIP_MAX_BYTES)
        return -EBADMSG;
    for (size_t i = 0; i < skip->tasks.size * 8; i++)
        if (skip->tasks.data[i / 8] >> i % 8 & 1)
            submission->skipped_end = skip->first + i + 1;
    return coord_request(peer, message, store_skips, NULL);
}

static int grow(struct coord_peer *peer, bool last)
{
    struct coord_submission *submission = peer->submission;
    uint64_t tasks = MAX(submission->kept_tasks, 1);
    size_t payload_bytes = 0;

    for (uint32_t axis = 0; axis < submission->n_axes; axis++) {
        if (__builtin_mul_overflow(tasks, submission->counts[axis], &tasks))
            tasks = UINT64_MAX;
        payload_bytes += submission->longest_bytes[axis];
    }
    if (tasks < submission->skipped_end)
        return -EBADMSG;
    if (tasks > WIRE_MAX_TASKS)
        return coord_peer_refuse(peer, msg_FAULT_REQUEST, "a job can have at most %lu tasks.\nSplit it.",
                                 WIRE_MAX_TASKS);
    if (payload_bytes > WIRE_PAYLOAD_MAX_BYTES)
        return coord_peer_refuse(peer, msg_FAULT_REQUEST,
                                 "one task's values can take at most %zu KiB.\nPut long ones in files.",
                                 WIRE_PAYLOAD_MAX_BYTES / KIB);

    struct coord_job *job = coord_job_find(peer->pool, peer->job);
    if (job && job->spec.has_mpi && tasks != 1)
        return -EBADMSG;
    if (job && submission->n_stated)
        job->costs.mean_stated_s = submission->stated_s / (double)submission->n_stated;
    if (submission->in_rounds) {
        submission->lists_bytes = 0;
        /* Its end adds nothing, and is what lets its last round give way. */
        submission->has_room = last && submission->has_grown && tasks == submission->tasks;
    }
    submission->tasks = tasks;
    submission->closed = last;
    submission->has_grown = submission->grow_waits = submission->needs_round = true;
    start_round(peer);
    return 0;
}

int coord_submission_continue(struct coord_peer *peer, const msg_Message *message)
{
    if (!peer->submission || peer->submission->closed || peer->submission->grow_waits)
        return -EBADMSG;
    if (message->which_body == msg_Message_skip_tag)
        return add_skips(peer, message);
    if (message->which_body == msg_Message_grow_tag)
        return grow(peer, message->grow.last);

    bool is_values = message->which_body == msg_Message_values_tag;
    peer->submission->lists_bytes +=
        is_values ? message->values.items.size + message->values.traits.size : message->inputs.items.size;
    if (peer->submission->lists_bytes > LISTS_MAX_BYTES)
        return coord_peer_refuse(peer, msg_FAULT_REQUEST,
                                 "a job's values and file names can take at most 4 GiB.\nSplit it.");
    return is_values ? add_values(peer, message) : add_inputs(peer, message);
}

static void store_abandonment(struct coord_request *request, struct coord_store *store)
{
    coord_store_abandon_job(store, request->job);
    coord_store_get_status(store, request->job, COORD_COUNTS, NULL, &request->status);
}

void coord_submission_end(struct coord_peer *peer)
{
    g_autofree struct coord_submission *submission = g_steal_pointer(&peer->submission);

    if (submission)
        wire_timer_stop(&submission->retry);
    if (submission && (!submission->closed || submission->grow_waits))
        coord_request(peer, NULL, store_abandonment, NULL);
}
