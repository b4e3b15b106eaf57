/* How many pilots there should be. The pool knows the backlog, and which pilots have joined and worked; only
 * the batch system knows whether one that has not joined is still queued. */
#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "dispatcher/overflow/overflow.h"

#define FIRST_PAUSE_S 1.0
#define LONGEST_PAUSE_S 600.0
/* A batch system is asked less often the longer nothing has changed, but this often at least. */
#define LOOK_LONGEST_S 15.0
#define LOOK_SHARE 0.25
#define MAX_STRIKES 3
#define LOG_TAIL_BYTES 1000

static bool is_due(const struct disp_backoff *backoff)
{
    return base_seconds_since(backoff->start_mono_ns) >= backoff->pause_s;
}

static void back_off(struct disp_backoff *backoff, const char *what, const char *why)
{
    *backoff =
        (struct disp_backoff){CLAMP(2 * backoff->pause_s, FIRST_PAUSE_S, LONGEST_PAUSE_S), base_mono_ns()};

    g_autofree char *pause = base_text_duration(backoff->pause_s);
    base_warn("cannot %s: %s\nTrying again in %s.", what, why, pause);
}

/* ---- Looking */

static void look(struct disp_fleet *fleet)
{
    double pause_s = MIN(base_seconds_since(fleet->change_mono_ns) * LOOK_SHARE, LOOK_LONGEST_S);
    g_autofree char *why = NULL;

    if (!fleet->roll.pilots->len || !is_due(&fleet->looking) ||
        base_seconds_since(fleet->look_mono_ns) < pause_s)
        return;
    fleet->look_mono_ns = base_mono_ns();
    if (disp_batch_look(&fleet->options, fleet->roll.pilots, &why) < 0)
        back_off(&fleet->looking, "list the pilots", why);
    else
        fleet->looking.pause_s = 0;
}

static void take_news(struct disp_fleet *fleet, struct disp_pilot *pilot, const msg_Pilot *seen)
{
    if (seen->state != pilot->seen.state)
        fleet->change_mono_ns = base_mono_ns();
    if (seen->state == msg_PILOT_PRESENT && pilot->seen.state != msg_PILOT_PRESENT)
        base_log("batch job %s has joined as " WIRE_PILOT_NAME ".", pilot->job, pilot->number);
    if (seen->has_worked && !pilot->seen.has_worked)
        fleet->strikes = 0;
    pilot->had_tasks |= seen->running > 0;
    pilot->seen = *seen;
}

/* The answer's lists last until the pool's next one. */
static bool ask_pool(struct disp_fleet *fleet, msg_Backlog *out_backlog)
{
    const GPtrArray *pilots = fleet->roll.pilots;
    g_autoptr(GString) list = g_string_new(NULL);

    for (guint i = 0; i < pilots->len; i++)
        WIRE_LIST_ADD(list, Pilot, &(msg_Pilot){((const struct disp_pilot *)pilots->pdata[i])->number});

    const msg_Message *answer = disp_line_ask(
        &fleet->line, WIRE_MESSAGE(backlog, fleet->options.cores, bytes_of(list)), msg_Message_backlog_tag);
    if (!answer)
        return false;
    *out_backlog = answer->backlog;

    msg_Pilot seen;
    for (guint i = 0; i < pilots->len && WIRE_LIST_NEXT(&out_backlog->pilots, Pilot, &seen); i++)
        take_news(fleet, pilots->pdata[i], &seen);
    return true;
}

static void note_backlog(struct disp_fleet *fleet, const msg_Backlog *backlog)
{
    if (backlog->unfit_job > fleet->unfit_job) {
        g_autofree char *reason = bytes_to_text(backlog->unfit_reason);
        base_warn("job %lu is not for pilots: %s", backlog->unfit_job, reason);
        fleet->unfit_job = backlog->unfit_job;
    }
    if (fleet->has_backlog != (backlog->tasks > 0))
        fleet->backlog_mono_ns = base_mono_ns();
    fleet->has_backlog = backlog->tasks > 0;
    if (!backlog->jobs)
        fleet->strikes = 0;
}

/* What the cluster grants is known only once a pilot has joined. Returns 0 until it has said. */
static uint64_t ask_memory_bytes(struct disp_fleet *fleet, const struct disp_pilot *pilot)
{
    const msg_Message *answer =
        disp_line_ask(&fleet->line, WIRE_MESSAGE(query, msg_QUERY_OFFER), msg_Message_offer_tag);
    struct bytes agents = answer ? answer->offer.agents : (struct bytes){0};

    for (msg_AgentOffer agent; WIRE_LIST_NEXT(&agents, AgentOffer, &agent);)
        if (agent.id == pilot->seen.agent)
            return agent.facts.memory_bytes;
    return 0;
}

/* Says which jobs are too large for a pilot that is idle while tasks wait. */
static void explain_idleness(struct disp_fleet *fleet, struct disp_pilot *pilot)
{
    if (pilot->seen.state != msg_PILOT_PRESENT || pilot->seen.running || pilot->memory_bytes ||
        !(pilot->memory_bytes = ask_memory_bytes(fleet, pilot)))
        return;

    const msg_Message *answer =
        disp_line_ask(&fleet->line, WIRE_MESSAGE(query, msg_QUERY_JOBS), msg_Message_job_list_tag);
    struct bytes jobs = answer ? answer->job_list.jobs : (struct bytes){0};
    for (msg_JobStatus job; WIRE_LIST_NEXT(&jobs, JobStatus, &job);) {
        if (job.state > msg_JOB_RUNNING || job.spec.shape.memory_bytes <= pilot->memory_bytes ||
            strcmp(job.user, fleet->line.client->welcome.name) != 0)
            continue;

        g_autofree char *needed = base_text_size(job.spec.shape.memory_bytes),
                        *granted = base_text_size(pilot->memory_bytes);
        base_warn(
            "job %lu needs %s for each task, and batch job %s has %s.\nAsk the cluster for more, as with "
            "--extra=--mem=SIZE.",
            job.id, needed, pilot->job, granted);
    }
}

/* ---- Pilots that have ended */

static void report_vain(const struct disp_fleet *fleet, const struct disp_pilot *pilot)
{
    g_autofree char *path = disp_roll_log_path(&fleet->roll, pilot->number);
    g_autofree char *log = g_strstrip(base_read_text(AT_FDCWD, path));
    const char *how =
        pilot->seen.state == msg_PILOT_AWAITED ? "before it joined the pool" : "with no task done";
    size_t size = strlen(log);

    if (size)
        base_warn("batch job %s ended %s, saying:\n%s", pilot->job, how,
                  log + size - MIN(size, LOG_TAIL_BYTES));
    else
        base_warn("batch job %s ended %s, and left no log in %s.", pilot->job, how, fleet->roll.folder);
}

static void bury(struct disp_fleet *fleet, struct disp_pilot *pilot, const msg_Backlog *backlog)
{
    /* Its tasks need not be waiting: its lease may still hold them, or the next pilot have them already. */
    bool was_needed = backlog->tasks || (backlog->jobs && pilot->had_tasks);

    if (was_needed && !pilot->seen.has_worked && !pilot->is_cancelled && !pilot->is_inherited) {
        report_vain(fleet, pilot);
        /* Those that were submitted together fail as one. */
        fleet->strikes += pilot->strikes == fleet->strikes;
    } else if (!pilot->is_cancelled) {
        base_log("batch job %s has ended.", pilot->job);
    }
    disp_roll_remove(&fleet->roll, pilot);
}

bool disp_fleet_is_hopeless(const struct disp_fleet *fleet)
{
    return fleet->strikes >= MAX_STRIKES;
}

/* ---- Cancelling */

static void cancel(struct disp_fleet *fleet, struct disp_pilot *pilot)
{
    g_autofree char *why = NULL;

    if (pilot->is_cancelled || pilot->has_ended)
        return;
    if (disp_batch_cancel(&fleet->options, pilot->job, &why) < 0) {
        g_autofree char *what = g_strconcat("cancel batch job ", pilot->job, NULL);
        if (fleet->is_ending)
            base_warn("cannot %s: %s\nCancel it yourself; if it starts, it soon leaves.", what, why);
        else
            back_off(&fleet->cancelling, what, why);
        return;
    }
    base_log("cancelled batch job %s, which had not joined.", pilot->job);
    pilot->is_cancelled = true;
    fleet->cancelling.pause_s = 0;
    fleet->change_mono_ns = base_mono_ns();
}

static void cancel_those(struct disp_fleet *fleet, msg_PilotState state)
{
    for (guint i = 0; i < fleet->roll.pilots->len; i++)
        if (((const struct disp_pilot *)fleet->roll.pilots->pdata[i])->seen.state == state)
            cancel(fleet, fleet->roll.pilots->pdata[i]);
}

void disp_fleet_end(struct disp_fleet *fleet)
{
    fleet->is_ending = true;
    cancel_those(fleet, msg_PILOT_AWAITED);
}

/* ---- Submitting */

static uint32_t count_lacking(const struct disp_fleet *fleet, const msg_Backlog *backlog)
{
    const GPtrArray *pilots = fleet->roll.pilots;
    /* After a failure, one pilot tries the way. */
    uint32_t wanted = fleet->strikes ? 1 : backlog->wanted_pilots;

    for (guint i = 0; i < pilots->len && wanted; i++) {
        const struct disp_pilot *pilot = pilots->pdata[i];
        bool is_coming = pilot->seen.state == msg_PILOT_AWAITED && !pilot->is_cancelled;
        bool is_unproven = fleet->strikes && pilot->strikes == fleet->strikes;
        wanted -=
            is_coming || is_unproven || (pilot->seen.state == msg_PILOT_PRESENT && !pilot->seen.running);
    }
    return MIN(wanted, fleet->options.pilots - MIN(pilots->len, fleet->options.pilots));
}

static bool submit(struct disp_fleet *fleet)
{
    uint32_t number = g_random_int();
    const msg_Message *answer =
        disp_line_ask(&fleet->line, WIRE_MESSAGE(pilot, number), msg_Message_pilot_tag);
    g_autofree char *log_path = disp_roll_log_path(&fleet->roll, number), *job = NULL, *why = NULL;

    if (!answer)
        return false;

    msg_Ticket token = {.role = msg_ROLE_AGENT, .personal = true};
    const msg_Ticket *own = &fleet->line.client->ticket;
    g_strlcpy(token.address, fleet->options.address ? fleet->options.address : own->address,
              sizeof token.address);
    memcpy(token.pin, own->pin, sizeof token.pin);
    memcpy(token.secret, answer->pilot.secret.data, MIN(answer->pilot.secret.size, sizeof token.secret));

    int error = disp_batch_submit(&fleet->options, &token, log_path, &job, &why);
    if (error == -EBADMSG) {
        disp_fleet_end(fleet);
        base_die(BASE_EXIT_USAGE, "%s.\nHave the submit command print the id on its last line.", why);
    }
    if (error < 0) {
        back_off(&fleet->submitting, "submit a pilot", why);
        return false;
    }
    disp_roll_add(&fleet->roll, number, job)->strikes = fleet->strikes;
    fleet->submitting.pause_s = 0;
    fleet->change_mono_ns = base_mono_ns();
    base_log("submitted batch job %s.", job);
    return true;
}

bool disp_fleet_tend(struct disp_fleet *fleet)
{
    GPtrArray *pilots = fleet->roll.pilots;
    msg_Backlog backlog;

    /* In this order, the pool's word on a pilot that has ended is its last. */
    look(fleet);
    if (!ask_pool(fleet, &backlog))
        return true;
    note_backlog(fleet, &backlog);
    for (guint i = 0; i < pilots->len && backlog.tasks; i++)
        explain_idleness(fleet, pilots->pdata[i]);
    for (guint i = pilots->len; i-- > 0;)
        if (((const struct disp_pilot *)pilots->pdata[i])->has_ended)
            bury(fleet, pilots->pdata[i], &backlog);

    bool has_lasted = base_seconds_since(fleet->backlog_mono_ns) >= fleet->options.patience_s;
    if (is_due(&fleet->cancelling)) {
        cancel_those(fleet, msg_PILOT_VOID);
        if (!fleet->has_backlog && (has_lasted || !backlog.jobs))
            cancel_those(fleet, msg_PILOT_AWAITED);
    }
    if (fleet->has_backlog && has_lasted && is_due(&fleet->submitting) && !disp_fleet_is_hopeless(fleet))
        for (uint32_t lacking = count_lacking(fleet, &backlog); lacking && submit(fleet);)
            lacking--;
    return backlog.jobs || pilots->len;
}
