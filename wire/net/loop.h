/* The event loop of all three programs: io_uring requests, timers and signals, on one thread. */
#pragma once

#include <liburing.h>

#include "base/bytes.h"

struct wire_loop;

typedef void wire_callback(void *context);

/* Ends the process with an explanation where io_uring is switched off. A loop lasts as long as its process.
 */
struct wire_loop *wire_loop_new(void);

/* Runs until wire_loop_stop(), and can be run again. */
void wire_loop_run(struct wire_loop *loop);
void wire_loop_stop(struct wire_loop *loop);

/* One io_uring request at a time. It and its buffers are on loan to the kernel while `pending`. */
struct wire_request {
    void (*done)(void *context, int result);
    void *context;
    bool pending;
    GList node;
};

/* Queues the request that `prepared` describes. */
void wire_request_start(struct wire_loop *loop, struct wire_request *request,
                        const struct io_uring_sqe *prepared);

/* Set `fire` and `context`, and zero the rest. */
struct wire_timer {
    wire_callback *fire;
    void *context;
    int64_t due_mono_ns;
    GSequenceIter *place;
};

/* Fires once, within `delay_ms`: an earlier deadline that is already set stays. With 0 it fires when the
 * events in hand have been handled, which is how work is gathered into batches. */
void wire_timer_start(struct wire_loop *loop, struct wire_timer *timer, int64_t delay_ms);
void wire_timer_stop(struct wire_timer *timer);

/* Calls `ready` whenever `fd` is readable, for the rest of the loop's life. */
void wire_loop_watch(struct wire_loop *loop, int fd, wire_callback *ready, void *context);

/* Routes SIGINT and SIGTERM to `caught`, and SIGHUP too unless nohup has it ignored. */
void wire_loop_catch_signals(struct wire_loop *loop, void (*caught)(void *context, int number),
                             void *context);
