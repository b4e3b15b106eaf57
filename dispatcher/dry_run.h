/* `fallow run --dry-run`: what a job would be, and when it would end. */
#pragma once

#include "dispatcher/submit/submit.h"

/* Returns the exit status. */
int disp_dry_run(const struct disp_request *request);
