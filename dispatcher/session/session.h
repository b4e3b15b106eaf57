/* A session with the coordinator about one job: submitting it, following it, and delivering its results.
 * Both calls return the exit status. */
#pragma once

#include "dispatcher/submit/submit.h"

int disp_session_run(const struct disp_request *request);

/* `job` is 0 for the user's latest, and `folder` NULL for the job's own. */
int disp_session_wait(uint64_t job, const char *folder);
