/* The loop runs only while an answer is awaited. If the plugin computes for so long that the pool hangs up,
 * that is one more lost connection. */
#include <signal.h>
#include <sys/stat.h>

#include "base/log.h"
#include "dispatcher/plugin/plugin.h"
#include "dispatcher/screen.h"
#include "wire/files/hash.h"
#include "wire/net/socket.h"

#define REDIAL_MS 500
#define CANCEL_PATIENCE_MS 5000

struct large_task {
    msg_Blob blob;
    struct bytes data;
};

static void send_message(const struct disp_courier *courier, const msg_Message *message)
{
    if (courier->client->link)
        wire_link_send(courier->client->link, message);
}

/* ---- On the loop */

static void wake(void *courier)
{
    wire_loop_stop(((struct disp_courier *)courier)->client->loop);
}

static int on_message(void *context, const msg_Message *message)
{
    struct disp_courier *courier = context;

    if (message->which_body == msg_Message_want_tag)
        return wire_server_take(courier->server, &message->want);
    if (message->which_body == msg_Message_chunk_tag)
        return wire_fetcher_take(courier->fetcher, &message->chunk);
    if (message->which_body == msg_Message_plan_tag && message->plan.status.state < msg_JOB_DONE) {
        courier->show(courier->context, &message->plan);
        return 0;
    }

    msg_Message copy;
    g_queue_push_tail(&courier->answers, wire_message_copy(message, &copy));
    wake(courier);
    return 0;
}

static void on_ended(void *context, int error)
{
    struct disp_courier *courier = context;

    g_clear_pointer(&courier->fetcher, wire_fetcher_free);
    g_clear_pointer(&courier->server, wire_server_free);
    if (courier->client->embedded || !courier->id || error == -EKEYREJECTED)
        disp_client_die(courier->client, error);
    wake(courier);
}

static void on_signal(void *context, int number)
{
    ((struct disp_courier *)context)->signal_number = number;
    wake(context);
}

static void locate(void *context, struct wire_read *read, const msg_Want *want)
{
    struct disp_courier *courier = context;
    const struct large_task *task = g_hash_table_lookup(courier->large, want->hash);

    if (task) {
        wire_read_memory(read, task->data);
        return;
    }
    disp_progress_ship(&courier->progress, want->size, courier->shipment->size_bytes);
    disp_shipment_serve(courier->shipment, read, want);
}

/* ---- Waiting */

static bool take_answer(struct disp_courier *courier, msg_Message *out_message)
{
    buffer_free(courier->answer);
    courier->answer = g_queue_pop_head(&courier->answers);
    return courier->answer && WIRE_DECODE(bytes_of(courier->answer), Message, out_message);
}

void disp_courier_cancel(struct disp_courier *courier)
{
    msg_Message message = {0};

    if (!courier->id || !courier->client->link)
        return;
    send_message(courier, WIRE_MESSAGE(query, msg_QUERY_CANCEL, courier->id));
    wire_timer_start(courier->client->loop, &courier->pause, CANCEL_PATIENCE_MS);
    while (message.which_body != msg_Message_plan_tag && courier->pause.place && courier->client->link)
        if (!take_answer(courier, &message))
            wire_loop_run(courier->client->loop);
    wire_timer_stop(&courier->pause);
}

_Noreturn static void die_cancelled(const struct disp_courier *courier, int status)
{
    disp_screen_clear();
    courier->on_cancelled(courier->context);
    base_die(status, "job %lu was cancelled.\n`fallow retry %lu` goes on from its last round.", courier->id,
             courier->id);
}

static void run_loop(struct disp_courier *courier)
{
    if (!courier->signal_number)
        wire_loop_run(courier->client->loop);
    if (!courier->signal_number)
        return;

    int status = BASE_EXIT_BY_SIGNAL + courier->signal_number;
    disp_screen_clear();
    if (!courier->id)
        base_die(status, "stopped before the job was accepted.");
    if (courier->signal_number != SIGINT || !courier->cancels || !courier->client->link)
        base_die(status, "stopped; job %lu keeps its state.\n`fallow wait %lu` goes on with it.", courier->id,
                 courier->id);
    disp_courier_cancel(courier);
    die_cancelled(courier, status);
}

static bool await(struct disp_courier *courier, pb_size_t tag, msg_Message *out_message)
{
    for (;;) {
        while (take_answer(courier, out_message)) {
            if (out_message->which_body == tag)
                return true;
            if (out_message->which_body == msg_Message_farewell_tag)
                die_cancelled(courier, BASE_EXIT_FAILED);
        }
        if (!courier->client->link)
            return false;
        run_loop(courier);
    }
}

/* ---- The job */

static void use_link(struct disp_courier *courier)
{
    courier->fetcher = wire_fetcher_new(courier->client->link, courier->hasher, courier->disk);
    courier->server = wire_server_new(courier->client->link, courier->disk, locate, courier);
}

void disp_courier_connect(struct disp_courier *courier)
{
    static const struct wire_link_handler handler = {on_message, on_ended};

    disp_client_connect(courier->client, &handler, courier);
    courier->hasher = wire_lane_new(courier->client->loop, "hash");
    courier->disk = wire_lane_new(courier->client->loop, "disk");
    courier->large = g_hash_table_new_full(wire_hash_table_hash, wire_hash_table_equal, g_free, NULL);
    courier->pause = (struct wire_timer){wake, courier};
    disp_progress_init(&courier->progress);
    use_link(courier);
    wire_loop_catch_signals(courier->client->loop, on_signal, courier);
}

static void redial(struct disp_courier *courier)
{
    g_clear_pointer(&courier->fetcher, wire_fetcher_free);
    g_clear_pointer(&courier->server, wire_server_free);
    g_clear_pointer(&courier->client->link, wire_link_close);
    g_queue_clear_full(&courier->answers, buffer_free);
    for (bool has_told = false; !courier->client->link; has_told = true) {
        g_autofree char *why = NULL;
        int fd = wire_connect(courier->client->ticket.address, &why);
        if (fd >= 0) {
            disp_client_resume(courier->client, fd);
            use_link(courier);
            /* Nothing is asked of a pool that has been restored meanwhile. */
            if (await(courier, msg_Message_welcome_tag, &(msg_Message){0}))
                return;
        }
        if (!has_told && why)
            disp_screen_log("cannot reach the pool (%s); the job goes on when it answers.", why);
        wire_timer_start(courier->client->loop, &courier->pause, REDIAL_MS);
        run_loop(courier);
    }
}

uint64_t disp_courier_find(struct disp_courier *courier)
{
    const msg_JobSpec *own = &courier->job->spec;
    msg_Message answer = {0};

    send_message(courier, WIRE_MESSAGE(query, msg_QUERY_JOBS));
    await(courier, msg_Message_job_list_tag, &answer);
    for (msg_JobStatus job; WIRE_LIST_NEXT(&answer.job_list.jobs, JobStatus, &job);)
        if (job.open && job.tasks && job.spec.recipe == own->recipe &&
            job.spec.submitted_unix_ns == own->submitted_unix_ns)
            return job.id;
    return 0;
}

void disp_courier_open(struct disp_courier *courier)
{
    /* A connection has one session. */
    if (courier->id)
        redial(courier);
    courier->id = courier->tasks = courier->first_kept = 0;
    send_message(courier, WIRE_MESSAGE(session, true, courier->job->spec));
    wire_link_send_frames(courier->client->link, bytes_of(courier->shipment->frames));
}

msg_JobStatus disp_courier_take_up(struct disp_courier *courier, uint64_t id)
{
    msg_Message answer;

    courier->id = id;
    for (;; redial(courier)) {
        send_message(courier, WIRE_MESSAGE(take_up, true, {id}));
        if (await(courier, msg_Message_take_up_tag, &answer))
            break;
        wire_timer_start(courier->client->loop, &courier->pause, REDIAL_MS);
        run_loop(courier);
    }
    courier->tasks = answer.take_up.status.tasks;
    courier->first_kept = answer.take_up.status.cursor;
    return answer.take_up.status;
}

bool disp_courier_reconnect(struct disp_courier *courier)
{
    redial(courier);

    msg_JobStatus status = disp_courier_take_up(courier, courier->id);
    if (status.state == msg_JOB_CANCELLED)
        die_cancelled(courier, BASE_EXIT_FAILED);
    return status.open;
}

bool disp_courier_close(struct disp_courier *courier, msg_JobStatus *out_status)
{
    msg_Message answer;

    send_message(courier, WIRE_MESSAGE(grow, true));
    if (!await(courier, msg_Message_accepted_tag, &answer))
        return false;
    courier->id = answer.accepted.job;
    disp_courier_pull(courier, courier->tasks);
    if (!await(courier, msg_Message_farewell_tag, &answer))
        return false;
    *out_status = answer.farewell.status;
    return true;
}

/* ---- Rounds */

bool disp_courier_ask_offer(struct disp_courier *courier, double horizon_s, struct bytes *out_machines)
{
    msg_Message answer;

    send_message(courier, WIRE_MESSAGE(capacity, (float)horizon_s));
    if (!await(courier, msg_Message_capacity_tag, &answer))
        return false;
    *out_machines = answer.capacity.machines;
    return true;
}

static void add_large(struct disp_courier *courier, uint64_t number, struct bytes data, GString *inputs)
{
    struct large_task task = {.blob.size = data.size, data};

    wire_hash_bytes(data, task.blob.hash);
    g_hash_table_add(courier->large, g_memdup2(&task, sizeof task));
    WIRE_LIST_ADD(inputs, Input,
                  (&(msg_Input){bytes_of_text("task"), S_IFREG | 0400, .has_blob = true, .blob = task.blob,
                                .axis = WIRE_AXIS_TASK, .key = number}));
}

bool disp_courier_submit(struct disp_courier *courier, const msg_SavedRound *round, uint64_t n_taken)
{
    g_autoptr(GString) items = g_string_new(NULL), traits = g_string_new(NULL), inputs = g_string_new(NULL);
    struct bytes all_items = round->items, all_traits = round->traits;
    uint64_t number = round->first;
    msg_Message answer;

    g_hash_table_remove_all(courier->large);
    for (struct bytes item, trait; wire_list_next(&all_items, &item) && wire_list_next(&all_traits, &trait);
         number++) {
        if (item.size > WIRE_PAYLOAD_MAX_BYTES)
            add_large(courier, number, item, inputs);
        wire_list_add(items, bytes_at(item.data, item.size > WIRE_PAYLOAD_MAX_BYTES ? 0 : item.size));
        wire_list_add(traits, trait);
        if (all_items.size && items->len + traits->len + inputs->len < WIRE_BATCH_BYTES)
            continue;
        send_message(courier, WIRE_MESSAGE(values, 1, bytes_of(items), bytes_of(traits)));
        if (inputs->len)
            send_message(courier, WIRE_MESSAGE(inputs, bytes_of(inputs)));
        g_string_truncate(items, 0);
        g_string_truncate(traits, 0);
        g_string_truncate(inputs, 0);
        while (courier->client->link && wire_link_backlog(courier->client->link) > WIRE_FRAME_MAX_BYTES) {
            wire_timer_start(courier->client->loop, &courier->pause, 1);
            run_loop(courier);
        }
    }
    send_message(courier, WIRE_MESSAGE(grow, false));
    disp_courier_pull(courier, round->first + n_taken);
    if (!await(courier, msg_Message_accepted_tag, &answer))
        return false;
    /* The plugin alone is no news. */
    if (!courier->id && courier->shipment->n_files > 1)
        disp_progress_shipped(&courier->progress, courier->shipment->n_files, courier->shipment->size_bytes);
    courier->id = answer.accepted.job;
    courier->tasks = answer.accepted.tasks;
    if (answer.accepted.last)
        die_cancelled(courier, BASE_EXIT_FAILED);
    return true;
}

void disp_courier_pull(struct disp_courier *courier, uint64_t task)
{
    send_message(courier, WIRE_MESSAGE(pull, task));
}

bool disp_courier_receive(struct disp_courier *courier, struct bytes *out_results)
{
    msg_Message answer;

    if (!await(courier, msg_Message_result_batch_tag, &answer))
        return false;
    *out_results = answer.result_batch.results;
    return true;
}

static void on_fetched(void *context, int error, struct bytes content)
{
    struct disp_courier *courier = context;

    courier->fetch_error = courier->fetch_error ? courier->fetch_error : error;
    courier->n_fetching--;
    wake(courier);
}

bool disp_courier_fetch(struct disp_courier *courier, struct bytes results, const char *folder)
{
    courier->fetch_error = courier->fetcher ? 0 : -ECANCELED;
    for (msg_Result result; courier->fetcher && WIRE_LIST_NEXT(&results, Result, &result);) {
        if (!result.has_stored)
            continue;
        g_autofree char *path = g_strdup_printf("%s/%lu", folder, result.attempt.task);
        courier->n_fetching++;
        wire_fetch(courier->fetcher, &(struct wire_fetch_order){courier->id, result.stored, path,
                                                                .done = on_fetched, .context = courier});
    }
    while (courier->n_fetching)
        run_loop(courier);
    if (courier->fetch_error < 0 && courier->fetch_error != -ECANCELED)
        base_die(BASE_EXIT_FAILED,
                 "cannot fetch a result to %s: %s.\n`fallow cancel %lu`, then `fallow retry %lu`, runs "
                 "the round again.",
                 folder, wire_fetch_explain(courier->fetch_error), courier->id, courier->id);
    return courier->fetch_error == 0;
}
