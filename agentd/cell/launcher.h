/* The launcher: a cell's first process, which runs one job's tasks one after another. */
#pragma once

#include "agentd/cell/files/files.h"
#include "agentd/cell/guests/guests.h"
#include "agentd/cell/sandbox/sandbox.h"

#define CELL_N_SCRATCH 3

struct cell_launcher {
    struct agent_cell_plan plan;
    struct cell_places places;
    msg_JobBrief job;
    char **words;
    struct cell_folder folder;
    struct cell_runner runner;
    struct cell_output output;
    struct cell_scratch scratch[CELL_N_SCRATCH];
    struct cell_plugin *plugin; /* once its first batch has come */
};

/* Borrows what the brief points to, for good. */
void cell_launcher_take_job(struct cell_launcher *launcher, const msg_JobBrief *job);

/* Runs a list of Task and sends the worker their results, or hands back those that have waited too long. */
void cell_launcher_run(struct cell_launcher *launcher, struct bytes tasks);
