#include "wire/net/lane.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/log.h"
#include "base/priority.h"

struct wire_lane {
    struct wire_loop *loop;
    const char *name;
    GThread *thread;
    wire_callback *begin, *end;
    void *context;
    GQueue gathered; /* the loop's own */
    struct wire_timer hand_over;
    int finished_fd;
    bool lowered;
    atomic_uint rest_us;

    GMutex mutex; /* for what follows */
    GCond has_work;
    GQueue waiting, finished;
};

static void move_all(GQueue *from, GQueue *to)
{
    for (GList *node; (node = g_queue_pop_head_link(from));)
        g_queue_push_tail_link(to, node);
}

static void take_work(struct wire_lane *lane, GQueue *batch)
{
    g_mutex_lock(&lane->mutex);
    while (g_queue_is_empty(&lane->waiting))
        g_cond_wait(&lane->has_work, &lane->mutex);
    if (lane->begin)
        move_all(&lane->waiting, batch);
    else
        g_queue_push_tail_link(batch, g_queue_pop_head_link(&lane->waiting));
    g_mutex_unlock(&lane->mutex);
}

static void give_back(struct wire_lane *lane, GQueue *batch)
{
    g_mutex_lock(&lane->mutex);
    bool first = g_queue_is_empty(&lane->finished);
    move_all(batch, &lane->finished);
    g_mutex_unlock(&lane->mutex);
    if (first)
        eventfd_write(lane->finished_fd, 1);
}

static void *run_lane(void *context)
{
    struct wire_lane *lane = context;
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    if (lane->lowered)
        base_lower_priority();
    for (GQueue batch = G_QUEUE_INIT;; give_back(lane, &batch)) {
        take_work(lane, &batch);
        if (lane->rest_us)
            g_usleep(lane->rest_us);
        if (lane->begin)
            lane->begin(lane->context);
        for (GList *node = batch.head; node; node = node->next)
            ((struct wire_work *)node->data)->run(node->data);
        if (lane->end)
            lane->end(lane->context);
    }
    return NULL;
}

static void on_finished(void *context)
{
    struct wire_lane *lane = context;
    GQueue batch = G_QUEUE_INIT;
    eventfd_t count;

    eventfd_read(lane->finished_fd, &count);
    g_mutex_lock(&lane->mutex);
    move_all(&lane->finished, &batch);
    g_mutex_unlock(&lane->mutex);
    for (GList *node; (node = g_queue_pop_head_link(&batch));)
        ((struct wire_work *)node->data)->done(node->data);
}

static void hand_over(void *context)
{
    struct wire_lane *lane = context;

    g_mutex_lock(&lane->mutex);
    move_all(&lane->gathered, &lane->waiting);
    g_mutex_unlock(&lane->mutex);
    g_cond_signal(&lane->has_work);
    if (!lane->thread)
        lane->thread = g_thread_new(lane->name, run_lane, lane);
}

struct wire_lane *wire_lane_new(struct wire_loop *loop, const char *name)
{
    struct wire_lane *lane = g_new0(struct wire_lane, 1);

    lane->loop = loop;
    lane->name = name;
    lane->hand_over = (struct wire_timer){hand_over, lane};
    lane->finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (lane->finished_fd < 0)
        base_die(BASE_EXIT_FAILED, "cannot make an eventfd: %s.\nCheck `ulimit -n`.", g_strerror(errno));
    wire_loop_watch(loop, lane->finished_fd, on_finished, lane);
    return lane;
}

void wire_lane_group(struct wire_lane *lane, wire_callback *begin, wire_callback *end, void *context)
{
    lane->begin = begin;
    lane->end = end;
    lane->context = context;
}

void wire_lane_lower(struct wire_lane *lane)
{
    lane->lowered = true;
}

void wire_lane_pace(struct wire_lane *lane, unsigned rest_us)
{
    lane->rest_us = rest_us;
}

void wire_lane_submit(struct wire_lane *lane, struct wire_work *work)
{
    work->node = (GList){.data = work};
    g_queue_push_tail_link(&lane->gathered, &work->node);
    wire_timer_start(lane->loop, &lane->hand_over, 0);
}
