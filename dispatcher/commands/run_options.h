/* From the options of `fallow run` to its request. A wrong one ends the process with a message. */
#pragma once

#include "dispatcher/commands/commands.h"
#include "dispatcher/submit/submit.h"

/* What getopt_long() returns for those without a letter. */
enum {
    OPTION_IN = 256,
    OPTION_OUT,
    OPTION_PLUGIN,
    OPTION_JSDL,
    OPTION_HIDE_REST,
    OPTION_ENV,
    OPTION_CORES,
    OPTION_CPU,
    OPTION_ANY_VERSION,
    OPTION_MEM,
    OPTION_DISK,
    OPTION_TIME_LIMIT,
    OPTION_RETRIES,
    OPTION_HALT,
    OPTION_COST,
    OPTION_PARAMS,
    OPTION_LINK,
    OPTION_NO_RANGES,
    OPTION_ONCE,
    OPTION_RESUME,
    OPTION_HARMLESS,
    OPTION_SEED,
    OPTION_CHECKPOINT,
    OPTION_CHECKPOINT_SIGNAL,
    OPTION_CHECKPOINT_EVERY,
    OPTION_DETACH,
    OPTION_RESULTS,
    OPTION_JOBLOG,
    OPTION_AFTER,
    OPTION_DRY_RUN,
    OPTION_PRIORITY,
    OPTION_NEIGHBOURS,
    OPTION_COPIES,
    OPTION_NO_COPIES
};

/* Those that `fallow mpirun` has too. */
// clang-format off
#define DISP_TASK_OPTIONS \
    {"in", required_argument, NULL, OPTION_IN}, \
    {"out", required_argument, NULL, OPTION_OUT}, \
    {"hide-rest", no_argument, NULL, OPTION_HIDE_REST}, \
    {"env", required_argument, NULL, OPTION_ENV}, \
    {"cores", required_argument, NULL, OPTION_CORES}, \
    {"cpu", required_argument, NULL, OPTION_CPU}, \
    {"any-version", no_argument, NULL, OPTION_ANY_VERSION}, \
    {"mem", required_argument, NULL, OPTION_MEM}, \
    {"disk", required_argument, NULL, OPTION_DISK}, \
    {"time-limit", required_argument, NULL, OPTION_TIME_LIMIT}, \
    {"retries", required_argument, NULL, OPTION_RETRIES}, \
    {"checkpoint", required_argument, NULL, OPTION_CHECKPOINT}, \
    {"checkpoint-every", required_argument, NULL, OPTION_CHECKPOINT_EVERY}, \
    {"detach", no_argument, NULL, OPTION_DETACH}, \
    {"after", required_argument, NULL, OPTION_AFTER}, \
    {"priority", required_argument, NULL, OPTION_PRIORITY}
// clang-format on

struct disp_request disp_run_request_new(char **argv);

/* Takes one of them, with `optarg`. False for anything else. */
bool disp_run_option_take(struct disp_request *request, int option);

void disp_run_options_parse(const struct disp_command *command, int argc, char **argv,
                            struct disp_request *out_request);
