/* What `run` and `wait` tell the user on stderr: a bar on a terminal, and a few lines anywhere. */
#pragma once

#include "wire/format/message.h"

struct disp_progress {
    int64_t drawn_mono_ns, stuck_mono_ns;
    uint64_t sent_bytes;
    int64_t first_mono_ns; /* of the first Plan, or 0 */
    uint64_t first_finished;
    const char *told_obstacle;
};

void disp_progress_init(struct disp_progress *progress);

/* The coordinator has asked for `more_bytes` of inputs that make up `total_bytes`. */
void disp_progress_ship(struct disp_progress *progress, size_t more_bytes, uint64_t total_bytes);
void disp_progress_shipped(const struct disp_progress *progress, uint64_t n_files, uint64_t total_bytes);

void disp_progress_show(struct disp_progress *progress, const msg_Plan *plan);
/* What that does where there is no bar. */
void disp_progress_mention_obstacle(struct disp_progress *progress, const msg_Plan *plan);
void disp_progress_sum_up(const msg_JobStatus *status, uint64_t n_files);
