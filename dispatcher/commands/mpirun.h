/* What `fallow run --jsdl` shares with `fallow mpirun`. */
#pragma once

#include "dispatcher/submit/submit.h"

/* Ends the process unless Open MPI is there. Unless `is_in_order`, has the request's ranks placed by the
 * table at `traffic`, or with NULL by their last run. */
void disp_mpirun_prepare(struct disp_request *request, bool is_in_order, const char *traffic);
