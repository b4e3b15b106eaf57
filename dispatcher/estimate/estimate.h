/* Run-time logs, replayed through the cost estimator. Bad input ends the process with a message. */
#pragma once

#include "base/bytes.h"
#include "sched-core/cost/cost.h"

struct disp_run_log {
    char *name; /* printable */
    size_t n_runs;
    struct sc_cost_task *tasks;
    float *real_s;                 /* NAN for a run that is only to be predicted */
    struct sc_estimate *estimates; /* of the latest replay, each from the rows before it */
};

/* Over the runs that have both a prediction and a real time; all 0 if there is none. */
struct disp_score {
    size_t n_scored;
    double log_error;    /* mean |log(predicted / real)| */
    double median_error; /* of |predicted - real| / real */
    double coverage;     /* the share of real times within their range */
};

/* ---- log.c */

struct disp_run_log *disp_run_log_read(const char *path);
void disp_run_log_free(struct disp_run_log *log);

/* ---- replay.c */

struct disp_score disp_run_log_replay(struct disp_run_log *log, enum sc_cost_method method);

static inline bool disp_run_is_scored(const struct disp_run_log *log, size_t run)
{
    return log->estimates[run].cost_s > 0 && log->real_s[run] > 0;
}

static inline bool disp_run_is_in_range(const struct disp_run_log *log, size_t run)
{
    return log->estimates[run].low_s <= log->real_s[run] && log->real_s[run] <= log->estimates[run].high_s;
}

/* ---- scatter.c: predicted against real, on logarithmic axes. The log must have a scored run. */

void disp_scatter_print(const struct disp_run_log *log);

void disp_scatter_write_svg(const struct disp_run_log *log, const char *caption, const char *path);
