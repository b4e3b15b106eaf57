#include <math.h>
#include <stdlib.h>

#include "dispatcher/estimate/estimate.h"

static int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

struct disp_score disp_run_log_replay(struct disp_run_log *log, enum sc_cost_method method)
{
    g_autofree struct sc_cost_model *model = g_new(struct sc_cost_model, 1);
    g_autofree double *errors = g_new(double, log->n_runs);
    double log_errors = 0, n_in_range = 0;
    size_t count = 0;

    sc_cost_init(model, method);
    for (size_t run = 0; run < log->n_runs; run++) {
        float real_s = log->real_s[run];
        log->estimates[run] = isnan(real_s) ? sc_cost_predict(model, &log->tasks[run])
                                            : sc_cost_learn(model, &log->tasks[run], real_s);
        if (!disp_run_is_scored(log, run))
            continue;
        double ratio = (double)log->estimates[run].cost_s / real_s;
        errors[count++] = fabs(ratio - 1);
        log_errors += fabsf(logf((float)ratio));
        n_in_range += disp_run_is_in_range(log, run);
    }
    if (count == 0)
        return (struct disp_score){0};
    qsort(errors, count, sizeof *errors, by_size);
    return (struct disp_score){count, log_errors / (double)count, errors[count / 2],
                               n_in_range / (double)count};
}
