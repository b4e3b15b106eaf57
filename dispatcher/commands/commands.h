/* The subcommands of `fallow`. One table in main.c drives dispatch and help. */
#pragma once

#include "wire/format/message.h"

struct disp_command {
    const char *name, *summary, *help;
    /* `argv` starts at the subcommand's name. Returns the exit status. */
    int (*run)(const struct disp_command *command, int argc, char **argv);
};

extern const struct disp_command disp_forecast, disp_logout, disp_plugin_command, disp_top, disp_dashboard,
    disp_doctor_command;
extern const struct disp_command disp_results, disp_logs, disp_retry, disp_hold, disp_release, disp_remove;
extern const struct disp_command disp_run, disp_wait, disp_jobs, disp_status, disp_cancel, disp_agents,
    disp_load, disp_login, disp_here, disp_pause, disp_resume, disp_limit;
extern const struct disp_command disp_estimate, disp_sim, disp_map, disp_mpirun, disp_plan, disp_why,
    disp_share, disp_overflow;

/* Handles what getopt_long() returned for --help ('h') or for a wrong option, and ends the process. */
_Noreturn void disp_command_other_option(const struct disp_command *command, int option, char **argv);

/* The one word left after the options, called `noun` in messages; with NULL, checks that none is left. */
const char *disp_command_operand(const struct disp_command *command, int argc, char **argv, const char *noun);

/* Parses the options of a command that has only --help and, unless `out_json` is NULL, --json. */
const char *disp_command_parse(const struct disp_command *command, int argc, char **argv, const char *noun,
                               bool *out_json);

/* A job's number, or 0 for "last". */
uint64_t disp_command_job(const char *word);

/* jobs.c: asks the pool about the job that `word` names. The answer lasts as long as the process. */
const msg_Plan *disp_ask_about_job(const char *word, msg_QueryKind kind);
