/* A crowd of stand-in agents in one process, each with a connection of its own and the real protocol. They
 * have made-up office habits, and wait where an agent would run a task.
 *
 * Usage: crowd TOKEN COUNT SECONDS [NAME]
 * A task takes about SECONDS. One whose first value starts with "fail" fails, with that value as its stderr.
 * NAME stands in for their names and their libc. "ready" is printed once all are in the pool. */
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/queue.h"
#include "sched-core/forecast/history.h"
#include "wire/format/platform.h"
#include "wire/format/ticket.h"
#include "wire/net/link.h"
#include "wire/net/socket.h"
#include "wire/net/tls.h"

#define MAX_JOINING 32
#define REPORT_DELAY_MS 25
#define SEED 7

struct crowd {
    struct wire_loop *loop;
    msg_Ticket token;
    SSL_CTX *tls;
    GRand *random;
    const char *name;
    double task_s;
    struct desk *desks;
    uint32_t count, n_dialled, n_registered;
};

struct desk {
    struct crowd *crowd;
    struct wire_link *link;
    msg_Facts facts;
    double arrive_h, leave_h, load, p_switch_off;
    uint32_t free_cores;
    GQueue waiting, running;
    GHashTable *runs; /* of both, by serial */
    GString *results; /* unsent */
    guint n_results;
    struct wire_timer report;
};

struct run {
    struct desk *desk;
    GList node;
    GQueue *queue;
    msg_Result result;
    char *failure;
    struct wire_timer end;
};

/* ---- Tasks */

static void start_runs(struct desk *desk)
{
    while (desk->running.length < desk->free_cores && desk->waiting.length) {
        struct run *run = g_queue_peek_head(&desk->waiting);
        base_queue_move(&run->node, &run->queue, &desk->running);
        run->result.start_unix_s = base_unix_s();
        run->result.run_s = (float)(desk->crowd->task_s * g_rand_double_range(desk->crowd->random, 0.6, 1.4) /
                                    desk->facts.index);
        wire_timer_start(desk->crowd->loop, &run->end, (int64_t)(1000 * run->result.run_s));
    }
}

static void free_run(void *memory)
{
    g_autofree struct run *run = memory;

    base_queue_move(&run->node, &run->queue, NULL);
    wire_timer_stop(&run->end);
    g_free(run->failure);
}

static void report(void *context)
{
    struct desk *desk = context;

    wire_link_send(desk->link, WIRE_MESSAGE(result_batch, bytes_of(desk->results)));
    g_string_truncate(desk->results, 0);
    desk->n_results = 0;
}

/* Results travel together as an agent's do. */
static void end_run(struct run *run, msg_Outcome outcome)
{
    struct desk *desk = run->desk;

    run->result.outcome = outcome;
    run->result.status = run->failure != NULL;
    run->result.detail = bytes_of_text(run->failure ? run->failure : "");
    WIRE_LIST_ADD(desk->results, Result, &run->result);
    g_hash_table_remove(desk->runs, GSIZE_TO_POINTER(run->result.attempt.serial));
    wire_timer_start(desk->crowd->loop, &desk->report,
                     desk->waiting.length <= ++desk->n_results + desk->facts.cores ? 0 : REPORT_DELAY_MS);
}

static void finish_run(void *run)
{
    struct desk *desk = ((struct run *)run)->desk;

    end_run(run, msg_OUTCOME_EXITED);
    start_runs(desk);
}

static void take_tasks(struct desk *desk, struct bytes tasks)
{
    for (msg_Task task; WIRE_LIST_NEXT(&tasks, Task, &task);) {
        bool fails =
            task.payload.size > strlen("fail") && memcmp(task.payload.data, "fail", strlen("fail")) == 0;
        struct run *run = g_new(struct run, 1);
        *run = (struct run){
            desk,
            {run},
            NULL,
            {true, task.attempt},
            fails ? g_strndup((const char *)task.payload.data, MIN(task.payload.size, WIRE_DETAIL_MAX_BYTES))
                  : NULL,
            {finish_run, run}};
        base_queue_move(&run->node, &run->queue, &desk->waiting);
        g_hash_table_insert(desk->runs, GSIZE_TO_POINTER(task.attempt.serial), run);
    }
}

static void hand_back(struct desk *desk, struct bytes attempts, bool even_running)
{
    for (msg_Attempt attempt; WIRE_LIST_NEXT(&attempts, Attempt, &attempt);) {
        struct run *run = g_hash_table_lookup(desk->runs, GSIZE_TO_POINTER(attempt.serial));
        if (run && (even_running || run->queue == &desk->waiting))
            end_run(run, msg_OUTCOME_RETURNED);
    }
}

static gboolean is_of_job(void *serial, void *run, void *job)
{
    return ((const struct run *)run)->result.attempt.job == GPOINTER_TO_SIZE(job);
}

static void release_runs(struct desk *desk, const msg_Release *release)
{
    struct bytes attempts = release->attempts;

    for (msg_Attempt attempt; WIRE_LIST_NEXT(&attempts, Attempt, &attempt);)
        g_hash_table_remove(desk->runs, GSIZE_TO_POINTER(attempt.serial));
    if (release->job)
        g_hash_table_foreach_remove(desk->runs, is_of_job, GSIZE_TO_POINTER(release->job));
    hand_back(desk, release->recalls, false);
    hand_back(desk, release->evictions, true);
}

/* ---- Owners */

/* From 0 to 1. Day 0 was a Thursday. */
static double presence_at(const struct desk *desk, int64_t slot)
{
    double hour = (double)(slot % SC_DAY_SLOTS) / SC_HOUR_SLOTS;
    double at_work = fmax(fmin(fmin(hour - desk->arrive_h, desk->leave_h - hour), 1), 0);

    return at_work * ((slot / SC_DAY_SLOTS + 3) % 7 >= 5 ? 0.15 : (int)hour == 13 ? 0.5 : 0.92);
}

static void tell_forecast(struct desk *desk)
{
    int64_t first_slot = (int64_t)base_unix_s() / SC_SLOT_S + 1;
    GRand *random = desk->crowd->random;
    uint8_t steps[SC_WEEK_SLOTS][3];
    double p_up = 1;

    for (int i = 0; i < SC_WEEK_SLOTS; i++) {
        double presence = presence_at(desk, first_slot + i),
               p_off = desk->p_switch_off * (1 - presence) * fmin(i / 12.0, 1);
        p_up = fmin(0.999 * p_up, 1 - p_off);
        steps[i][0] = sc_value_of((float)(0.02 + presence * desk->load));
        steps[i][1] = sc_value_of((float)p_off);
        steps[i][2] = sc_value_of((float)p_up);
    }
    wire_link_send(desk->link, WIRE_MESSAGE(forecast, first_slot * SC_SLOT_S, bytes_at(steps, sizeof steps),
                                            true, desk->facts, (float)g_rand_double_range(random, 0.02, 0.12),
                                            (float)g_rand_double_range(random, 0.05, 0.25)));
}

static void make_up(struct desk *desk)
{
    GRand *random = desk->crowd->random;
    uint32_t cores = 4 * (uint32_t)g_rand_int_range(random, 1, 4);

    desk->facts = (msg_Facts){cores,
                              4 * GIB * cores,
                              200 * GIB,
                              (float)g_rand_double_range(random, 0.7, 1.6),
                              "x86_64",
                              "glibc 2.36",
                              .has_platform = true,
                              .platform = wire_platform_here()};
    if (desk->crowd->name)
        g_strlcpy(desk->facts.libc, desk->crowd->name, sizeof desk->facts.libc);
    desk->arrive_h = g_rand_double_range(random, 7, 10);
    desk->leave_h = desk->arrive_h + g_rand_double_range(random, 8.5, 10.5);
    desk->load = g_rand_double_range(random, 0.5, 0.95);
    desk->p_switch_off = g_rand_double(random) < 0.15 ? 0.8 : 0.03;
    /* The same whenever it runs: one owner in five is there, and a few have left a job running. */
    desk->free_cores = (desk - desk->crowd->desks) % 5 == 4 ? 0
                       : g_rand_double(random) < 0.1        ? cores / 2
                                                            : cores;
}

/* ---- Connections */

static void dial_next(struct crowd *crowd);

static int on_message(void *context, const msg_Message *message)
{
    struct desk *desk = context;
    struct crowd *crowd = desk->crowd;

    if (message->which_body == msg_Message_refusal_tag)
        base_die(BASE_EXIT_FAILED, "%s", bytes_to_text(message->refusal.reason));
    if (message->which_body == msg_Message_task_batch_tag)
        take_tasks(desk, message->task_batch.tasks);
    if (message->which_body == msg_Message_release_tag)
        release_runs(desk, &message->release);
    if (message->which_body == msg_Message_release_tag && message->release.registered) {
        tell_forecast(desk);
        dial_next(crowd);
        if (++crowd->n_registered == crowd->count && (puts("ready") < 0 || fflush(stdout) != 0))
            return -EIO;
    }
    start_runs(desk);
    return 0;
}

static void on_ended(void *desk, int error)
{
    base_die(BASE_EXIT_UNREACHABLE, "lost the pool: %s.", wire_link_explain(error));
}

static void dial_next(struct crowd *crowd)
{
    static const struct wire_link_handler handler = {on_message, on_ended};
    uint8_t credential[WIRE_SECRET_BYTES];
    char *why = NULL;

    if (crowd->n_dialled == crowd->count)
        return;
    int fd = wire_connect(crowd->token.address, &why);
    if (fd < 0)
        base_die(BASE_EXIT_UNREACHABLE, "cannot reach the pool: %s.", why);

    struct desk *desk = &crowd->desks[crowd->n_dialled++];
    *desk =
        (struct desk){crowd, wire_link_new(crowd->loop, fd, crowd->tls, WIRE_BRIEF_MAX_BYTES, &handler, desk),
                      .runs = g_hash_table_new_full(NULL, NULL, NULL, free_run),
                      .results = g_string_new(NULL), .report = {report, desk}};
    make_up(desk);
    wire_random(credential, sizeof credential);

    msg_Message *hello =
        WIRE_MESSAGE(hello, WIRE_VERSION, msg_ROLE_AGENT, bytes_at(credential, sizeof credential),
                     bytes_at(crowd->token.secret, WIRE_SECRET_BYTES));
    snprintf(hello->hello.name, WIRE_NAME_BYTES, "%s-%u", crowd->name ? crowd->name : "desk",
             crowd->n_dialled);
    wire_link_send(desk->link, hello);
    wire_link_send(desk->link, WIRE_MESSAGE(registration, true, desk->facts, true, {desk->free_cores}));
}

int main(int argc, char **argv)
{
    static struct crowd crowd;
    char *why = NULL;

    if (argc < 4 || argc > 5)
        base_die(BASE_EXIT_USAGE, "Usage: crowd TOKEN COUNT SECONDS [NAME]");
    if (wire_ticket_from_argument(argv[1], &crowd.token, &why) < 0)
        base_die(BASE_EXIT_USAGE, "%s", why);
    base_raise_file_limit();
    crowd.count = (uint32_t)base_number_or_die("COUNT", argv[2], 1, UINT16_MAX);
    crowd.task_s = g_ascii_strtod(argv[3], NULL);
    crowd.name = argv[4];
    crowd.desks = g_new0(struct desk, crowd.count);
    crowd.loop = wire_loop_new();
    crowd.tls = wire_tls_client(crowd.token.pin);
    crowd.random = g_rand_new_with_seed(SEED);
    for (int i = 0; i < MAX_JOINING; i++)
        dial_next(&crowd);
    wire_loop_run(crowd.loop);
    return BASE_EXIT_DONE;
}
