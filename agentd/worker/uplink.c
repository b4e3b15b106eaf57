/* The connection to the coordinator: joining, registering, and dialling again whenever it is lost. */
#include <sys/socket.h>

#include "agentd/state.h"
#include "agentd/worker/cells/cells.h"
#include "agentd/worker/worker.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "sched-core/checkpoint.h"
#include "sched-core/forecast/history.h"
#include "wire/format/ticket.h"
#include "wire/net/socket.h"
#include "wire/net/tls.h"

#define RETRY_FIRST_MS 50
/* Attempts are kept for an agent that is back within seconds; one that holds none hurries only while
 * the coordinator may be restarting. */
#define RETRY_BUSY_MS 400
#define RESTART_S 60
#define RETRY_IDLE_MS 4000

static void on_dialled(void *context, int fd, const char *why);

static void dial(void *context)
{
    struct agent_worker *worker = context;
    wire_dial(worker->uplink.dialler, worker->options->address, on_dialled, worker);
}

static void tell_standing(const struct agent_worker *worker, bool is_in_pool)
{
    struct agent_standing standing = {is_in_pool};
    send(worker->keeper_fd, &standing, sizeof standing, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void retry(struct agent_worker *worker, int error, const char *why)
{
    struct agent_uplink *uplink = &worker->uplink;
    const struct agent_options *options = worker->options;

    if (options->trust == AGENT_EMBEDDED || uplink->farewell.place) {
        wire_loop_stop(worker->loop);
        return;
    }
    if (options->is_new && error == -EKEYREJECTED)
        base_die(BASE_EXIT_USAGE,
                 "cannot trust the coordinator at %s: %s.\nGet a new token from that coordinator.",
                 options->address, why);
    if (options->is_new && !options->is_enrolling && options->leave_idle_s == 0)
        base_die(BASE_EXIT_UNREACHABLE,
                 "cannot reach the pool at %s: %s.\nCheck that its coordinator runs and its port is open; "
                 "`invite --address` puts another address in a token.",
                 options->address, why);
    if (!uplink->complained) {
        base_warn("cannot reach the pool at %s: %s. Trying again until it answers.", options->address, why);
        tell_standing(worker, false);
    }
    uplink->complained = true;

    /* At random within the interval, since a restart has all agents dial at once. */
    bool hurries =
        g_hash_table_size(worker->attempts) || base_seconds_since(uplink->lost_mono_ns) < RESTART_S;
    int64_t longest_ms = hurries ? RETRY_BUSY_MS : RETRY_IDLE_MS;
    uplink->retry_ms = CLAMP(2 * uplink->retry_ms, RETRY_FIRST_MS, longest_ms);
    wire_timer_start(worker->loop, &uplink->redial,
                     g_random_int_range((int32_t)uplink->retry_ms / 2, (int32_t)uplink->retry_ms));
}

void agent_uplink_tell_outlook(struct agent_worker *worker)
{
    struct agent_uplink *uplink = &worker->uplink;
    msg_Outlook outlook = agent_outlook_of(worker);

    if (!uplink->registered || !agent_outlook_is_news(&outlook, &uplink->told))
        return;
    agent_outlook_measure(worker);
    uplink->told = agent_outlook_of(worker);
    wire_link_send(uplink->link, &(msg_Message){msg_Message_outlook_tag, .outlook = uplink->told});
}

void agent_uplink_tell_forecast(struct agent_worker *worker)
{
    g_autoptr(GString) storage = g_string_new(NULL);

    if (!worker->uplink.registered || !worker->history)
        return;

    msg_Forecast forecast = agent_history_forecast(worker->history, storage);
    wire_link_send(worker->uplink.link, &(msg_Message){msg_Message_forecast_tag, .forecast = forecast});
    worker->expects_off = sc_checkpoint_expects_off((float)forecast.steps.data[2] / SC_FULL);
    if (worker->expects_off)
        agent_cells_save(worker);
}

static int on_welcome(struct agent_worker *worker, const msg_Welcome *welcome)
{
    struct agent_options *options = worker->options;
    g_autofree char *why = NULL;

    if (welcome->personal != (options->trust != AGENT_SHARED))
        base_die(BASE_EXIT_USAGE, "the token has been altered: it was made for another kind of agent.\n"
                                  "Ask the pool's admin for a new one.");
    if (options->is_unsaved && wire_ticket_save(AGENT_IDENTITY_FILE, &options->identity, &why) < 0)
        base_die(BASE_EXIT_FAILED, "%s", why);
    if (options->is_new)
        agent_tenure_note_work(worker);
    options->is_new = options->has_invitation = options->is_clone = options->is_unsaved = false;
    tell_standing(worker, true);
    memcpy(worker->uplink.name, welcome->name, sizeof welcome->name);
    worker->uplink.complained = false;
    worker->uplink.retry_ms = 0;
    if (options->trust != AGENT_EMBEDDED)
        base_log("in the pool at %s as %s, lending %u core%s to %s.", options->address, welcome->name,
                 options->cores, base_plural(options->cores), welcome->personal ? "one user" : "its users");
    return 0;
}

/* The coordinator ends the connection; if this returns, the next one brings a new credential. */
static int on_refusal(struct agent_worker *worker, const msg_Refusal *refusal)
{
    struct agent_options *options = worker->options;

    if (refusal->fault == msg_FAULT_CLONE && options->trust != AGENT_EMBEDDED) {
        agent_state_split(options);
    } else if (refusal->fault == msg_FAULT_ACCESS && options->is_enrolling && options->has_invitation &&
               !options->is_new) {
        /* An admin who enrols a removed machine again wants it back. */
        wire_random(options->identity.secret, WIRE_SECRET_BYTES);
        options->is_new = true;
    } else {
        base_die(BASE_EXIT_USAGE, "%s", bytes_to_text(refusal->reason));
    }
    worker->uplink.complained = true;
    return 0;
}

static int on_message(void *context, const msg_Message *message)
{
    struct agent_worker *worker = context;

    switch (message->which_body) {
    case msg_Message_welcome_tag:
        return on_welcome(worker, &message->welcome);
    case msg_Message_refusal_tag:
        return on_refusal(worker, &message->refusal);
    case msg_Message_roll_call_tag:
        wire_link_send(worker->uplink.link, message);
        return 0;
    case msg_Message_job_brief_tag:
        return agent_job_take(worker, message);
    case msg_Message_task_batch_tag:
        return agent_attempts_take(worker, message->task_batch.tasks);
    case msg_Message_release_tag:
        worker->uplink.registered |= message->release.registered;
        worker->uplink.has_crashed &= !message->release.registered;
        agent_attempts_release(worker, &message->release);
        if (message->release.registered)
            agent_uplink_tell_forecast(worker);
        agent_uplink_tell_outlook(worker);
        return 0;
    case msg_Message_checkpoint_tag:
        agent_attempts_take_receipt(worker, &message->checkpoint);
        return 0;
    case msg_Message_tail_tag:
        agent_attempts_tell_tail(worker, &message->tail.attempt);
        return 0;
    case msg_Message_farewell_tag:
        wire_loop_stop(worker->loop);
        return 0;
    case msg_Message_want_tag:
        return wire_server_take(worker->uplink.server, &message->want);
    case msg_Message_chunk_tag:
        return wire_fetcher_take(worker->uplink.fetcher, &message->chunk);
    default:
        return -EBADMSG;
    }
}

static void on_ended(void *context, int error)
{
    struct agent_uplink *uplink = &((struct agent_worker *)context)->uplink;

    g_clear_pointer(&uplink->fetcher, wire_fetcher_free);
    g_clear_pointer(&uplink->server, wire_server_free);
    uplink->link = NULL;
    if (uplink->registered)
        uplink->lost_mono_ns = base_mono_ns();
    uplink->registered = false;
    retry(context, error, wire_link_explain(error));
}

static void introduce(struct agent_worker *worker)
{
    const struct agent_options *options = worker->options;
    g_autoptr(GString) attempts = g_string_new(NULL);
    msg_Message *hello = WIRE_MESSAGE(
        hello, WIRE_VERSION, msg_ROLE_AGENT, bytes_at(options->identity.secret, WIRE_SECRET_BYTES),
        bytes_at(options->invitation, options->has_invitation ? WIRE_SECRET_BYTES : 0));

    hello->hello.original = bytes_at(options->original, options->is_clone ? WIRE_SECRET_BYTES : 0);
    g_strlcpy(hello->hello.name, options->name, sizeof hello->hello.name);
    wire_link_send(worker->uplink.link, hello);
    agent_attempts_list(worker, attempts);
    agent_outlook_measure(worker);
    worker->uplink.told = agent_outlook_of(worker);
    wire_link_send(worker->uplink.link,
                   WIRE_MESSAGE(registration, true, worker->facts, true, worker->uplink.told,
                                bytes_of(attempts), worker->uplink.has_crashed));
}

static void on_dialled(void *context, int fd, const char *why)
{
    static const struct wire_link_handler handler = {on_message, on_ended};
    struct agent_worker *worker = context;
    struct agent_uplink *uplink = &worker->uplink;

    if (fd < 0) {
        retry(worker, fd, why);
        return;
    }
    agent_facts_locate(worker, fd);
    uplink->link = wire_link_new(worker->loop, fd, uplink->tls, WIRE_BRIEF_MAX_BYTES, &handler, worker);
    uplink->fetcher = wire_fetcher_new(uplink->link, worker->hasher, worker->disk);
    uplink->server = wire_server_new(uplink->link, worker->disk, agent_spool_locate, worker);
    introduce(worker);
}

void agent_uplink_start(struct agent_worker *worker)
{
    struct agent_uplink *uplink = &worker->uplink;

    if (worker->options->trust != AGENT_EMBEDDED)
        uplink->tls = wire_tls_client(worker->options->identity.pin);
    uplink->dialler = wire_lane_new(worker->loop, "dial");
    uplink->redial = (struct wire_timer){dial, worker};
    dial(worker);
}
