/* A plugin's job from start to end: emit, save, submit, take, and again. A round is saved with its tasks, so
 * whoever loads it can take its results from the pool, or have them made again. */
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "dispatcher/commands/run_options.h"
#include "dispatcher/plugin/plugin.h"
#include "dispatcher/pool/visit.h"
#include "dispatcher/screen.h"
#include "dispatcher/show.h"
#include "wire/files/hash.h"

/* Short rounds share an offer for this long, and so save a round trip each. */
#define OFFER_LIFE_S 0.1
#define FOLLOW_PAUSE_US 50000
#define MAX_FAILURES_SHOWN 10

static struct disp_host the_host;

static void flush_stdout(void)
{
    if (fflush(stdout) != 0)
        base_die(BASE_EXIT_FAILED, "cannot write to stdout: %s.", g_strerror(errno));
}

static void show(void *context, const msg_Plan *plan)
{
    struct disp_host *host = context;
    const msg_SavedRound *round = &host->round;
    const char *obstacle = disp_obstacle(plan);

    if (!disp_screen_is_live() || host->is_detached) {
        disp_progress_mention_obstacle(&host->courier.progress, plan);
        return;
    }

    uint64_t n_done =
        MIN(plan->status.done + plan->status.failed - MIN(round->first, plan->status.done), round->count);
    double part = (double)n_done / (double)MAX(round->count, 1);
    g_autofree char *text = g_strdup_printf("round %lu  %lu/%lu  %s", round->number + 1, n_done, round->count,
                                            obstacle ? obstacle : "");
    disp_screen_draw(
        round->share > 0 ? round->share_before + part * (round->share - round->share_before) : part, text);
}

static void note_cancelled(void *host)
{
    disp_record_set_status(&((struct disp_host *)host)->record, BASE_EXIT_FAILED);
}

static void save(struct disp_host *host)
{
    host->round.state = bytes_at(host->job.state, host->job.state_size);
    disp_record_save(&host->record, &host->round);
}

static void reconnect(struct disp_host *host)
{
    if (!disp_courier_reconnect(&host->courier))
        disp_courier_open(&host->courier);
}

/* ---- One round */

static void emit_round(struct disp_host *host)
{
    static GString *machines;
    msg_SavedRound *round = &host->round;
    struct bytes answer;

    if (!machines || base_seconds_since(host->offer.asked_mono_ns) > OFFER_LIFE_S) {
        while (!disp_courier_ask_offer(&host->courier, host->job.last_round_s, &answer))
            reconnect(host);
        buffer_free(machines);
        machines = bytes_copy(answer);
        host->offer.asked_mono_ns = base_mono_ns();
    }
    disp_offer_set(&host->offer, bytes_of(machines), host->courier.job->spec.max_running);
    host->job.cores = (const struct fallow_core *)host->offer.cores->data;
    host->job.n_cores = host->offer.cores->len;

    g_string_truncate(host->items, 0);
    g_string_truncate(host->traits, 0);
    round->number = host->job.round;
    round->first = host->courier.tasks;
    round->count = 0;
    round->share_before = round->share;
    host->stage = DISP_EMITTING;
    disp_screen_clear();
    disp_guard_set(true);
    host->plugin.calls->round(&host->job);
    disp_guard_set(false);
    flush_stdout();
    host->stage = DISP_TAKING;
    round->items = bytes_of(host->items);
    round->traits = bytes_of(host->traits);
    if (round->count)
        save(host);
}

static void take_output(struct disp_host *host, const msg_Result *result, struct bytes output)
{
    static GString *reply;
    msg_Traits traits = {0};

    reply = reply ? g_string_truncate(reply, 0) : g_string_new(NULL);
    for (msg_Piece piece; WIRE_LIST_NEXT(&output, Piece, &piece);) {
        if (piece.kind == msg_PIECE_REPLY)
            bytes_append(reply, piece.data);
        if (piece.kind <= msg_PIECE_STDERR && fflush(stdout) == 0)
            disp_print_or_die(piece.kind == msg_PIECE_STDOUT ? STDOUT_FILENO : STDERR_FILENO, piece.data);
    }
    WIRE_LIST_NEXT(&host->untaken_traits, Traits, &traits);
    if (!wire_result_failed(result)) {
        disp_offer_note_result(&host->offer, result, traits.cost_s);
        disp_guard_set(true);
        host->plugin.calls->take(&host->job, &(struct fallow_result){host->n_taken, reply->str, reply->len,
                                                                     result->machine, result->run_s});
        disp_guard_set(false);
    } else if (host->n_failed++ < MAX_FAILURES_SHOWN) {
        g_autofree char *text = disp_failure_text(result);
        disp_screen_log("%s.", text);
    }
    host->n_taken++;
}

/* False if the connection was lost, or results were missing, as they are from a cancelled job. */
static bool take_results(struct disp_host *host, struct bytes results)
{
    g_autofree char *incoming = g_build_filename(host->record.folder, "incoming", NULL);
    bool has_fetched = false;
    msg_Result result;

    disp_screen_clear();
    for (struct bytes rest = results; WIRE_LIST_NEXT(&rest, Result, &result); results = rest) {
        if (result.attempt.task != host->round.first + host->n_taken || host->n_taken == host->round.count)
            return false;
        if (!result.has_stored) {
            take_output(host, &result, result.output);
            continue;
        }
        if (!has_fetched && !(has_fetched = disp_courier_fetch(&host->courier, results, incoming)))
            return false;

        g_autofree char *path = g_strdup_printf("%s/%lu", incoming, result.attempt.task);
        g_autoptr(GError) error = NULL;
        g_autoptr(GMappedFile) file = g_mapped_file_new(path, FALSE, &error);
        if (!file)
            base_die(BASE_EXIT_FAILED, "%s.", error->message);
        unlink(path);
        take_output(host, &result,
                    bytes_at(g_mapped_file_get_contents(file), g_mapped_file_get_length(file)));
    }
    return true;
}

static bool try_round(struct disp_host *host)
{
    struct disp_courier *courier = &host->courier;
    msg_SavedRound *round = &host->round;

    if (courier->tasks == round->first + round->count && courier->first_kept <= round->first) {
        disp_courier_pull(courier, round->first + host->n_taken);
    } else {
        bool has_moved = round->first != courier->tasks;
        round->first = courier->tasks;
        if (!disp_courier_submit(courier, round, host->n_taken))
            return false;
        /* Once a result has been taken, the state is no longer the one that emitted the round. */
        if (has_moved && host->n_taken == 0)
            save(host);
    }
    disp_background_announce(host->record.folder, courier->id);

    for (struct bytes results; disp_courier_receive(courier, &results) && take_results(host, results);) {
        if (host->n_taken == round->count)
            return true;
        disp_courier_pull(courier, round->first + host->n_taken);
    }
    return false;
}

static void play_round(struct disp_host *host)
{
    int64_t start_mono_ns = base_mono_ns();

    host->n_taken = 0;
    host->untaken_traits = host->round.traits;
    while (!try_round(host))
        reconnect(host);
    host->job.last_round_s = base_seconds_since(start_mono_ns);
    host->job.round++;
}

/* ---- The whole job */

static int finish(struct disp_host *host)
{
    int status = host->n_failed ? BASE_EXIT_FAILED : BASE_EXIT_DONE;
    msg_JobStatus ended = {0};

    flush_stdout();
    while (!disp_courier_close(&host->courier, &ended) && disp_courier_reconnect(&host->courier))
        ;
    disp_record_set_status(&host->record, status);
    disp_background_announce(host->record.folder, host->courier.id);
    if (host->n_failed)
        disp_screen_log("%lu of the %lu task%s of round %lu failed, so the job has stopped.\n`fallow retry "
                        "%lu` runs that "
                        "round again, with the plugin as it then is.",
                        host->n_failed, host->round.count, base_plural(host->round.count),
                        host->round.number + 1, host->courier.id);
    else if (ended.tasks && !host->is_detached)
        disp_progress_sum_up(&ended, 0);
    if (!host->n_failed && !host->is_detached)
        base_remove_tree(AT_FDCWD, host->record.folder);
    disp_screen_clear();
    return status;
}

static void restore(struct disp_host *host, const msg_SavedRound *saved)
{
    bool is_same_plugin = bytes_equal(saved->plugin_hash, host->round.plugin_hash);
    uint64_t id = host->courier.client->embedded ? 0 : disp_courier_find(&host->courier);
    msg_SavedRound fresh = host->round;

    host->round = *saved;
    host->round.arguments = fresh.arguments;
    host->round.plugin_hash = fresh.plugin_hash;
    host->job.round = saved->number;
    host->stage = DISP_TAKING;
    if (saved->state.size)
        memcpy(host->job.resize(&host->job, saved->state.size), saved->state.data, saved->state.size);
    disp_record_set_status(&host->record, -1);

    bool is_open = id && disp_courier_take_up(&host->courier, id).open;
    /* The two halves must be of one build. */
    if (is_open && !is_same_plugin)
        disp_courier_cancel(&host->courier);
    if (!is_open || !is_same_plugin)
        disp_courier_open(&host->courier);
    disp_screen_log("going on from round %lu%s.", saved->number + 1,
                    host->courier.id ? "" : ", as a new job");
}

/* `saved` is NULL for a new job. */
static int run(struct disp_host *host, const msg_SavedRound *saved)
{
    const struct fallow_plugin *calls = host->plugin.calls;

    host->courier.show = show;
    host->courier.on_cancelled = note_cancelled;
    host->courier.context = host;
    disp_offer_init(&host->offer);
    host->job.resize(&host->job, calls->state_size);
    if (!saved && calls->start)
        calls->start(&host->job);
    disp_courier_connect(&host->courier);
    disp_guard_init(&host->courier);
    if (saved) {
        restore(host, saved);
    } else {
        disp_courier_open(&host->courier);
        emit_round(host);
    }
    while (host->round.count) {
        play_round(host);
        if (host->n_failed)
            break;
        emit_round(host);
    }
    return finish(host);
}

static void prepare(struct disp_host *host, const struct disp_request *request)
{
    static GString *arguments;

    host->courier = (struct disp_courier){disp_client_new(), &host->feed.job, &host->feed.shipment};
    disp_host_init_calls(host);
    disp_plugin_open(&host->plugin, request->plugin);
    disp_plugin_take_keys(&host->plugin, request->arguments);
    disp_plugin_make_job(&host->plugin, request, host->courier.client, &host->feed);
    arguments = g_string_new(NULL);
    for (char **word = request->typed; *word; word++)
        wire_list_add(arguments, bytes_of_text(*word));
    host->round.arguments = bytes_of(arguments);
    host->round.plugin_hash = bytes_at(host->plugin.blob.hash, WIRE_HASH_BYTES);
}

/* A lock is its process's own, so it is taken after --detach. */
static void take_record(struct disp_host *host, char *folder, bool detach)
{
    host->is_detached = detach;
    if (detach)
        disp_background_enter(folder);
    if (!disp_record_open(&host->record, folder))
        base_die(BASE_EXIT_USAGE, "another `fallow` is making this job's rounds.\n`fallow wait` follows it.");
}

int disp_plugin_run(const struct disp_request *request)
{
    struct disp_host *host = &the_host;
    msg_SavedRound saved;

    prepare(host, request);
    host->courier.cancels = true;
    disp_records_sweep();

    char *folder = request->resume ? disp_record_find(host->feed.job.spec.recipe) : NULL;
    if (folder)
        host->feed.job.spec.submitted_unix_ns = g_ascii_strtoll(strrchr(folder, '-') + 1, NULL, 10);
    take_record(host,
                folder
                    ? folder
                    : disp_record_folder(host->feed.job.spec.recipe, host->feed.job.spec.submitted_unix_ns),
                request->detach);
    if (folder && !request->detach)
        disp_background_show(folder);
    if (folder && !request->detach && disp_record_status(&host->record) == BASE_EXIT_DONE) {
        base_remove_tree(AT_FDCWD, folder);
        return BASE_EXIT_DONE;
    }
    if (folder && disp_record_load(&host->record, &saved))
        return run(host, &saved);
    if (request->resume)
        base_log(
            "nothing to resume: this command has no unfinished job in this folder, so it starts afresh.");
    disp_record_set_status(&host->record, -1);
    return run(host, NULL);
}

/* Returns the exit status of the job, or -1 if it has not ended. */
static int follow(struct disp_record *record, char *folder)
{
    for (; !disp_record_open(record, folder); g_usleep(FOLLOW_PAUSE_US))
        disp_background_show(folder);
    disp_background_show(folder);

    int status = disp_record_status(record);
    if (status == BASE_EXIT_DONE)
        base_remove_tree(AT_FDCWD, folder);
    return status;
}

int disp_plugin_go_on(const msg_JobStatus *status, bool again, bool detach)
{
    static struct disp_request request;
    static char **arguments;
    struct disp_host *host = &the_host;
    char *folder = disp_record_folder(status->spec.recipe, status->spec.submitted_unix_ns);
    g_autofree char *work = bytes_to_text(status->spec.folder);
    msg_SavedRound saved;

    host->record.folder = folder;
    sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
    if (!g_file_test(folder, G_FILE_TEST_IS_DIR) && status->state == msg_JOB_DONE) {
        base_log("job %lu has been delivered already.", status->id);
        return BASE_EXIT_DONE;
    }
    if (!g_file_test(folder, G_FILE_TEST_IS_DIR))
        base_die(BASE_EXIT_USAGE,
                 "job %lu is a plugin's, and has no saved round here.\nIt made none, was finished as another "
                 "job, or goes on only on the machine that started it.",
                 status->id);

    int ended = again ? -1 : follow(&host->record, folder);
    /* An embedded pool cancels the job whose dispatcher has gone. */
    if (!again && ended < 0 && status->state == msg_JOB_CANCELLED && !status->spec.in_place)
        ended = BASE_EXIT_FAILED;
    if (ended > 0)
        base_log("job %lu has stopped; `fallow retry %lu` goes on from its last round.", status->id,
                 status->id);
    if (ended >= 0)
        return ended;
    if (again)
        take_record(host, folder, detach);
    if (again && !detach)
        disp_background_show(folder);

    bool has_round = disp_record_load(&host->record, &saved);
    /* A record that was deleted while it was followed has been made anew, empty. */
    if (!has_round && !again) {
        base_remove_tree(AT_FDCWD, folder);
        base_log("job %lu has been delivered by another `fallow`.", status->id);
        return BASE_EXIT_DONE;
    }
    if (!has_round)
        base_die(BASE_EXIT_USAGE,
                 "job %lu has no round left to run.\n`fallow wait %lu` shows what it printed.", status->id,
                 status->id);
    if (chdir(work) < 0)
        base_die(BASE_EXIT_USAGE, "cannot enter %s, where job %lu runs: %s.", work, status->id,
                 g_strerror(errno));

    arguments = wire_list_to_strings(saved.arguments);
    optind = 0;
    disp_run_options_parse(&disp_run, (int)g_strv_length(arguments), arguments, &request);
    prepare(host, &request);
    host->feed.job.spec.recipe = status->spec.recipe;
    host->feed.job.spec.submitted_unix_ns = status->spec.submitted_unix_ns;
    return run(host, &saved);
}
