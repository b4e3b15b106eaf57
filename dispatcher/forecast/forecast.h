/* The parts of `fallow forecast`. Bad input ends the process with a message. */
#pragma once

#include <stdio.h>

#include "base/bytes.h"
#include "sched-core/forecast/forecaster.h"

/* ---- moment.c */

/* A time as it was written. Without an offset, its wall clock is read as if it were UTC. */
struct disp_moment {
    int64_t wall_s;
    int32_t offset_s;
    bool has_offset; /* Unix seconds have one, of 0 */
};

enum disp_date_order {
    DISP_DAY_FIRST = 1,
    DISP_MONTH_FIRST = 2,
    DISP_SECONDS = 3 /* 20270101 is no date either, but a count of seconds */
};

/* Reads Unix seconds (or milli-, micro- or nanoseconds), ISO 8601, or a date as spreadsheets write it.
 * `order` decides 01/02/2027; with 0, such a date is not read. */
bool disp_moment_parse(const char *text, enum disp_date_order order, struct disp_moment *out_moment);

/* ---- trace.c */

struct disp_row {
    int64_t unix_s;
    int32_t offset_s; /* of the machine's wall clock */
    float load;       /* -1 for off */
};

struct disp_trace {
    GArray *rows; /* of disp_row, in order of time */
};

struct disp_trace disp_trace_read(const char *path);

/* Where `moment` lies on the trace's clock. */
struct disp_row disp_trace_locate(const struct disp_trace *trace, struct disp_moment moment);

/* Just after the last row. */
struct disp_row disp_trace_end(const struct disp_trace *trace);

/* Slots, as a forecaster takes them. */
struct disp_slots {
    int64_t first;
    GByteArray *values;
};

/* The slots up to `until`, from the rows before it alone, and no more than `max_count` of them. */
struct disp_slots disp_trace_slots(const struct disp_trace *trace, struct disp_row until, int64_t max_count);

/* The slots for a replay from `start`, with its history. None depends on a row that comes after it. */
struct disp_slots disp_trace_replay_slots(const struct disp_trace *trace, struct disp_row start);

/* ---- score.c */

/* Scores every method on a trace or a folder of traces, and prints the result. */
void disp_score_print(const char *path, bool json);

/* ---- picture.c */

struct disp_outlook {
    int64_t first_slot;
    int32_t n_steps;
    const struct sc_step *steps; /* in a forecast, steps[-1] is the present */
};

void disp_picture_print(struct disp_outlook outlook);
void disp_picture_print_patterns(const struct sc_patterns *patterns);
void disp_picture_write_svg(struct disp_outlook outlook, const char *path);
