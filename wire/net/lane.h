/* A lane is a thread beside the loop for work that waits: disks, hashes, names. Its work runs in order,
 * and is finished on the loop in the same order. */
#pragma once

#include "wire/net/loop.h"

struct wire_lane;

/* The struct of `type` in which `work` is embedded as `member`. */
#define WIRE_WORK_OWNER(work, type, member) ((type *)((char *)(work)-offsetof(type, member)))

/* Embed it in the work's own struct, which belongs to the lane until `done`. */
struct wire_work {
    void (*run)(struct wire_work *work);  /* on the lane */
    void (*done)(struct wire_work *work); /* on the loop */
    GList node;
};

/* A lane lasts as long as its process; its thread starts with its first work. */
struct wire_lane *wire_lane_new(struct wire_loop *loop, const char *name);

/* Runs all work that is waiting between one `begin` and one `end`, and finishes none of it before `end`
 * has returned: group commit. */
void wire_lane_group(struct wire_lane *lane, wire_callback *begin, wire_callback *end, void *context);

/* Makes the lane's thread run only on a CPU and a disk that are otherwise idle. Call it before any work. */
void wire_lane_lower(struct wire_lane *lane);

/* Has the lane rest this long before each piece of work; 0 for not at all. */
void wire_lane_pace(struct wire_lane *lane, unsigned rest_us);

/* The work is handed over, with any other, when the events in hand have been handled. */
void wire_lane_submit(struct wire_lane *lane, struct wire_work *work);
