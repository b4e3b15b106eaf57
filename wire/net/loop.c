#include "wire/net/loop.h"

#include <assert.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

/* Only bounds a batch of submissions: the kernel keeps completions that overflow. */
#define RING_ENTRIES 64

struct wire_loop {
    struct io_uring ring;
    GSequence *timers; /* by deadline */
    GQueue pending;    /* requests on loan, so that a debugger or a leak checker can find them */
    bool stopping;
    int signal_fd;
    void (*caught)(void *context, int number);
    void *caught_context;
};

struct watch {
    struct wire_request request;
    struct wire_loop *loop;
    int fd;
    wire_callback *ready;
    void *context;
};

struct wire_loop *wire_loop_new(void)
{
    struct wire_loop *loop = g_new0(struct wire_loop, 1);
    int error = io_uring_queue_init(RING_ENTRIES, &loop->ring, 0);

    if (error < 0)
        base_die(
            BASE_EXIT_USAGE,
            "cannot use io_uring: %s.\nfallow needs Linux 5.19 or later with io_uring on: check the sysctl "
            "kernel.io_uring_disabled, `ulimit -l` and, in a container, its seccomp profile. It cannot run "
            "inside a task on a pool.",
            g_strerror(-error));
    loop->timers = g_sequence_new(NULL);
    signal(SIGPIPE, SIG_IGN);
    /* Left to itself, malloc returns each chunk's memory to the kernel and faults it in again, which costs a
     * transfer a tenth of its speed. Links give memory back once they are quiet. */
    mallopt(M_MMAP_THRESHOLD, 2 * MIB);
    mallopt(M_TRIM_THRESHOLD, 16 * MIB);
    return loop;
}

static void submit(struct wire_loop *loop)
{
    int result = io_uring_submit(&loop->ring);
    if (result < 0 && result != -EINTR && result != -EAGAIN && result != -EBUSY)
        base_die(BASE_EXIT_FAILED, "io_uring refused a request: %s.", g_strerror(-result));
}

void wire_request_start(struct wire_loop *loop, struct wire_request *request,
                        const struct io_uring_sqe *prepared)
{
    struct io_uring_sqe *entry;

    assert(!request->pending);
    while (!(entry = io_uring_get_sqe(&loop->ring)))
        submit(loop);
    *entry = *prepared;
    io_uring_sqe_set_data(entry, request);
    request->pending = true;
    request->node = (GList){.data = request};
    g_queue_push_tail_link(&loop->pending, &request->node);
}

static void reap(struct wire_loop *loop)
{
    struct io_uring_cqe *completion;

    for (int n = 0; n < RING_ENTRIES && io_uring_peek_cqe(&loop->ring, &completion) == 0; n++) {
        struct wire_request *request = io_uring_cqe_get_data(completion);
        int result = completion->res;

        io_uring_cqe_seen(&loop->ring, completion);
        g_queue_unlink(&loop->pending, &request->node);
        request->pending = false;
        request->done(request->context, result);
    }
}

static int by_deadline(const void *a, const void *b, void *unused)
{
    int64_t first = ((const struct wire_timer *)a)->due_mono_ns;
    int64_t second = ((const struct wire_timer *)b)->due_mono_ns;
    return (first > second) - (first < second);
}

void wire_timer_start(struct wire_loop *loop, struct wire_timer *timer, int64_t delay_ms)
{
    int64_t due_mono_ns = delay_ms ? base_mono_ns() + delay_ms * NS_PER_MS : 0;

    if (timer->place && timer->due_mono_ns <= due_mono_ns)
        return;
    wire_timer_stop(timer);
    timer->due_mono_ns = due_mono_ns;
    timer->place = g_sequence_insert_sorted(loop->timers, timer, by_deadline, NULL);
}

void wire_timer_stop(struct wire_timer *timer)
{
    if (timer->place)
        g_sequence_remove(g_steal_pointer(&timer->place));
}

/* Returns the nanoseconds until the next deadline, or -1 if there is none. */
static int64_t fire_timers(struct wire_loop *loop)
{
    int64_t now_mono_ns = base_mono_ns();

    while (!g_sequence_is_empty(loop->timers)) {
        struct wire_timer *timer = g_sequence_get(g_sequence_get_begin_iter(loop->timers));
        if (timer->due_mono_ns > now_mono_ns)
            return timer->due_mono_ns - now_mono_ns;
        wire_timer_stop(timer);
        timer->fire(timer->context);
    }
    return -1;
}

void wire_loop_run(struct wire_loop *loop)
{
    while (!loop->stopping) {
        int64_t wait_ns = fire_timers(loop);
        struct timespec timeout = base_timespec_of(wait_ns);

        submit(loop);
        /* A thread asleep inside io_uring is booked as iowait, so the ring is polled from outside. */
        if (!loop->stopping && io_uring_cq_ready(&loop->ring) == 0)
            ppoll(&(struct pollfd){.fd = loop->ring.ring_fd, .events = POLLIN}, 1,
                  wait_ns < 0 ? NULL : &timeout, NULL);
        reap(loop);
    }
    loop->stopping = false;
}

void wire_loop_stop(struct wire_loop *loop)
{
    loop->stopping = true;
}

static void arm(struct watch *watch)
{
    struct io_uring_sqe entry = {0};
    io_uring_prep_poll_add(&entry, watch->fd, POLLIN);
    wire_request_start(watch->loop, &watch->request, &entry);
}

static void on_readable(void *context, int result)
{
    struct watch *watch = context;
    arm(watch);
    watch->ready(watch->context);
}

void wire_loop_watch(struct wire_loop *loop, int fd, wire_callback *ready, void *context)
{
    struct watch *watch = g_new(struct watch, 1);
    *watch = (struct watch){{.done = on_readable, .context = watch}, loop, fd, ready, context};
    arm(watch);
}

static void on_signal(void *context)
{
    struct wire_loop *loop = context;
    struct signalfd_siginfo info;

    if (read(loop->signal_fd, &info, sizeof info) == sizeof info)
        loop->caught(loop->caught_context, (int)info.ssi_signo);
}

void wire_loop_catch_signals(struct wire_loop *loop, void (*caught)(void *context, int number), void *context)
{
    struct sigaction hangup;
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    loop->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    loop->caught = caught;
    loop->caught_context = context;
    wire_loop_watch(loop, loop->signal_fd, on_signal, loop);
}
