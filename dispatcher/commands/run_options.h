/* From the options of `fallow run` to its request. A wrong one ends the process with a message. */
#pragma once

#include "dispatcher/commands/commands.h"
#include "dispatcher/submit/submit.h"

void disp_run_options_parse(const struct disp_command *command, int argc, char **argv,
                            struct disp_request *out_request);
