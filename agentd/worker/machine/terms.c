/* The terms on which this machine is lent: the owner's pause, cap and quiet hours, the admin's hours, and
 * what the keeper reports. From them follows what the pool is offered, and why. */
#include <math.h>
#include <sys/socket.h>

#include "agentd/worker/cells/cells.h"
#include "agentd/worker/worker.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"

#define TERMS_FILE "terms.1" /* format 1: an OwnerTerms */
/* Timers do not follow the wall clock through a suspend or a step, so it is read again this often. */
#define REVIEW_MS 15000
/* Through a pause this short, guests wait frozen; a longer one sends them to other machines. */
#define SHORT_PAUSE_S 900
/* While the owner is busy, the agent moves one chunk of a file in this time: a megabyte a second. */
#define YIELDING_PACE_US 250000

static msg_Reason closure_at(const struct agent_worker *worker, double unix_s)
{
    const struct agent_terms *terms = &worker->terms;

    if (terms->owners.paused_until_unix_s > unix_s)
        return msg_REASON_PAUSED;
    if (terms->owners.quiet_hours[0] && base_hours_hold(&terms->quiet_hours, (time_t)unix_s))
        return msg_REASON_QUIET_HOURS;
    if (worker->options->hours_text && !base_hours_hold(&worker->options->hours, (time_t)unix_s))
        return msg_REASON_OUTSIDE_HOURS;
    return worker->surroundings.on_battery ? msg_REASON_ON_BATTERY : msg_REASON_NONE;
}

uint32_t agent_terms_cores_at(const struct agent_worker *worker, double unix_s)
{
    uint32_t cap = worker->terms.owners.max_cores ? worker->terms.owners.max_cores : UINT32_MAX;

    return closure_at(worker, unix_s) ? 0 : MIN(cap, worker->options->cores);
}

msg_Reason agent_terms_reason(const struct agent_worker *worker)
{
    if (worker->terms.closure)
        return worker->terms.closure;
    if (worker->surroundings.hot)
        return msg_REASON_HOT;
    if (worker->resting)
        return worker->resting;
    if (worker->share.offered_cores == 0)
        return worker->surroundings.present ? msg_REASON_OWNER_PRESENT : msg_REASON_OWNER_BUSY;
    return worker->share.beside_job ? msg_REASON_BESIDE_JOB : msg_REASON_NONE;
}

uint32_t agent_terms_limit(const struct agent_worker *worker, uint32_t cores)
{
    return worker->resting || worker->surroundings.hot ? 0 : MIN(cores, worker->terms.cores);
}

void agent_terms_tell_keeper(const struct agent_worker *worker)
{
    struct agent_beat beat = {worker->terms.cores};
    send(worker->keeper_fd, &beat, sizeof beat, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void time_freezes(struct agent_worker *worker)
{
    bool frozen = worker->surroundings.hot || MIN(worker->share.thawed_cores, worker->terms.cores) == 0;
    int64_t now_mono_ns = base_mono_ns();

    if (worker->frozen_mono_ns)
        worker->frozen_ns += now_mono_ns - worker->frozen_mono_ns;
    worker->frozen_mono_ns = frozen ? now_mono_ns : 0;
}

void agent_terms_review(void *context)
{
    struct agent_worker *worker = context;
    struct agent_terms *terms = &worker->terms;
    double now_unix_s = base_unix_s(), pause_s = terms->owners.paused_until_unix_s - now_unix_s;
    uint32_t before = terms->cores;

    terms->closure = closure_at(worker, now_unix_s);
    terms->cores = worker->stop_mono_ns ? 0 : agent_terms_cores_at(worker, now_unix_s);
    time_freezes(worker);
    if (worker->history)
        agent_history_note(worker->history);
    if (terms->cores != before)
        agent_terms_tell_keeper(worker);
    /* The outlook goes first, or evicted tasks would come straight back. */
    agent_uplink_tell_outlook(worker);
    if (terms->closure != msg_REASON_PAUSED || pause_s > SHORT_PAUSE_S || worker->stop_mono_ns)
        agent_cells_evict(worker, terms->cores);

    bool is_hurried = worker->stop_mono_ns || agent_cells_have_grace(worker);
    unsigned pace_us = MIN(worker->share.offered_cores, terms->cores) || is_hurried ? 0 : YIELDING_PACE_US;
    wire_lane_pace(worker->hasher, pace_us);
    wire_lane_pace(worker->disk, pace_us);
    agent_gauge_pace(&worker->cache.gauge, pace_us != 0);
    agent_worker_pump(worker);

    if (pause_s > 0 || terms->owners.quiet_hours[0] || worker->options->hours_text)
        wire_timer_start(worker->loop, &terms->review,
                         pause_s > 0 ? (int64_t)MIN(REVIEW_MS, 1000 * pause_s + 1) : REVIEW_MS);
}

static int adopt(struct agent_terms *terms, const msg_OwnerTerms *owners)
{
    if (isnan(owners->paused_until_unix_s) ||
        (owners->quiet_hours[0] && !base_hours_parse(owners->quiet_hours, &terms->quiet_hours)))
        return -EINVAL;
    terms->owners = *owners;
    return 0;
}

int agent_terms_change(struct agent_worker *worker, const msg_OwnerRequest *request)
{
    msg_OwnerTerms owners = worker->terms.owners;
    g_autoptr(GString) encoded = g_string_new(NULL);

    if (!request->sets_pause && !request->sets_cores && !request->sets_quiet_hours)
        return 0;
    if (request->sets_pause)
        owners.paused_until_unix_s = request->terms.paused_until_unix_s;
    if (request->sets_cores)
        owners.max_cores = request->terms.max_cores;
    if (request->sets_quiet_hours)
        memcpy(owners.quiet_hours, request->terms.quiet_hours, sizeof owners.quiet_hours);
    if (adopt(&worker->terms, &owners) < 0)
        return -EINVAL;

    /* The keeper hears first, so that the owner does not wait for the disk. */
    agent_terms_review(worker);
    wire_encode(encoded, &msg_OwnerTerms_msg, &owners);
    return base_save_private(TERMS_FILE, bytes_of(encoded));
}

void agent_terms_init(struct agent_worker *worker)
{
    g_autofree char *content = NULL;
    msg_OwnerTerms owners;
    gsize size;

    worker->terms = (struct agent_terms){.cores = UINT32_MAX, .review = {agent_terms_review, worker}};
    if (g_file_get_contents(TERMS_FILE, &content, &size, NULL) &&
        (!WIRE_DECODE(bytes_at(content, size), OwnerTerms, &owners) || adopt(&worker->terms, &owners) < 0)) {
        /* What the owner wanted is unknown, and unknown means no. */
        worker->terms.owners.paused_until_unix_s = INFINITY;
        base_warn(
            "the owner's settings are unreadable, so this machine is paused.\n`fallow resume` starts it "
            "again.");
    }
    agent_terms_review(worker);
}
