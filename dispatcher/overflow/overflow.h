/* `fallow overflow`: personal agents as jobs of a batch system, called pilots, while the user's tasks wait.
 */
#pragma once

#include "dispatcher/pool/client.h"

/* The strings last as long as the process. */
struct disp_overflow_options {
    uint32_t pilots, cores;
    double time_s, idle_s, patience_s;
    bool stays;
    const char *submit, *extra, *cancel, *status; /* words, as a shell would split them */
    const char *agent, *scratch, *address;        /* NULL if not given */
};

struct disp_pilot {
    uint32_t number;
    char *job;             /* what the batch system calls it */
    msg_Pilot seen;        /* by the pool, when it was last asked */
    uint64_t memory_bytes; /* 0 until it has been asked for */
    bool had_tasks, is_cancelled, has_ended;
    bool is_inherited; /* from an earlier run, whose failures are not this one's */
    unsigned strikes;  /* the fleet's, when it was submitted */
};

/* The pilots that the batch system may still hold. */
struct disp_roll {
    char *folder;
    GPtrArray *pilots;
};

/* A pause that grows with each failure in a row. */
struct disp_backoff {
    double pause_s;
    int64_t start_mono_ns;
};

struct disp_line {
    struct disp_client *client;
    bool is_stopped; /* by a signal */
    bool is_lost;    /* and the user has been told */
    pb_size_t awaited_tag;
    GString *storage;
    msg_Message answer;
    struct wire_timer rest;
};

struct disp_fleet {
    struct disp_overflow_options options;
    struct disp_line line;
    struct disp_roll roll;
    int64_t backlog_mono_ns; /* since when there has been one, or none */
    bool has_backlog, is_ending;
    int64_t change_mono_ns, look_mono_ns; /* when a pilot last came or went; and the batch system was asked */
    struct disp_backoff submitting, cancelling, looking;
    unsigned strikes;   /* rounds of pilots in a row that have ended with nothing done */
    uint64_t unfit_job; /* the last that the user was told of */
};

/* ---- options.c */

/* Ends the process over any mistake. */
struct disp_overflow_options disp_overflow_options_load(int argc, char **argv);

/* ---- line.c: the connection to the pool, which is dialled again when it is lost */

/* Ends the process if the pool cannot be reached now. */
void disp_line_open(struct disp_line *line);

/* The answer lasts until the next. NULL without a pool, or after a signal. */
const msg_Message *disp_line_ask(struct disp_line *line, const msg_Message *question, pb_size_t answer_tag);
void disp_line_rest(struct disp_line *line, int64_t duration_ms);

/* ---- roll.c */

/* Takes up the pilots that an earlier run left in that cluster for that pool, or ends the process. */
void disp_roll_open(struct disp_roll *roll, const struct disp_overflow_options *options,
                    const msg_Ticket *pool);
struct disp_pilot *disp_roll_add(struct disp_roll *roll, uint32_t number, const char *job);

/* Frees the pilot, and removes its log. */
void disp_roll_remove(struct disp_roll *roll, struct disp_pilot *pilot);
char *disp_roll_log_path(const struct disp_roll *roll, uint32_t number);

/* ---- batch.c: each blocks while it runs a command, whose own message is in *out_why if it fails */

/* -EBADMSG if the command succeeded but named no job. */
int disp_batch_submit(const struct disp_overflow_options *options, const msg_Ticket *token,
                      const char *log_path, char **out_job, char **out_why);
int disp_batch_cancel(const struct disp_overflow_options *options, const char *job, char **out_why);

/* Sets `has_ended` for each pilot that is neither queued nor running. */
int disp_batch_look(const struct disp_overflow_options *options, const GPtrArray *pilots, char **out_why);

/* ---- fleet.c */

/* Looks at the batch system and the pool, and submits or cancels. False once no job and no pilot is left. */
bool disp_fleet_tend(struct disp_fleet *fleet);

/* Whether so many pilots have ended with nothing done that no more will be submitted. */
bool disp_fleet_is_hopeless(const struct disp_fleet *fleet);

/* Cancels the pilots that have not joined the pool, as the process ends. */
void disp_fleet_end(struct disp_fleet *fleet);
