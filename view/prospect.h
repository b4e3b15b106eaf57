/* A Plan, spelled for people: when its job should end, and what it waits for. Returned strings are the
 * caller's to free. */
#pragma once

#include "wire/format/message.h"

/* "in 2h10m, at 15:30 (80% range: 15:05 to 16:40)", or why that is unknown. */
char *view_finish_text(const msg_Plan *plan);

/* The same for the progress bar: "40s left (32s to 56s)". The time must be known. */
char *view_finish_brief(const msg_Plan *plan);

/* One line on how the job stands, with the user's next step where there is one. */
char *view_why_text(const msg_Plan *plan);

/* What Plan.wait says, as one word for scripts. */
const char *view_wait_name(const msg_Plan *plan);

static inline bool view_is_under_way(const msg_JobStatus *status)
{
    return status->state == msg_JOB_WAITING || status->state == msg_JOB_RUNNING;
}
