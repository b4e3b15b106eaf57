/* A job's attempts, past and planned, arranged in the lanes of a Gantt chart. Times count from now. */
#pragma once

#include "view/gantt.h"
#include "wire/format/message.h"

struct view_attempt {
    msg_Bar bar;
    enum view_bar_kind kind;
};

/* A new array of view_attempt with the plan's bars, by machine, lane and time. */
GArray *view_attempts_of(const msg_Plan *plan);

/* Adds the attempt of each Result of the list that tells when it ran, in a lane of its machine that was free
 * then, and keeps the order. */
void view_attempts_add_results(GArray *attempts, struct bytes results, double now_unix_s);

/* A new chart from the first attempt's start, or else from now. `now_wall_s` is the clock. */
struct view_gantt *view_attempts_gantt(const GArray *attempts, double now_wall_s, bool shows_past);
