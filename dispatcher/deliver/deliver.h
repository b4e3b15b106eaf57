/* Bringing results home: files into the working folder, then stdout, then stderr, one task at a time.
 * All of it blocks, and runs on a lane. */
#pragma once

#include <sys/stat.h>

#include "dispatcher/deliver/ledger.h"
#include "wire/format/message.h"

/* What comes back is untrusted. It lands only below the working folder, through no link, and destroys
 * nothing. */
struct disp_landing {
    char *folder, *record; /* the working folder, and the job's record in the user's state */
    int folder_fd, journal_fd, parts_fd;
    char *draft_name;
    GHashTable *authors; /* by path: the task whose version stands there */
    struct disp_ledger ledger;
    bool needs_sync;
    uint64_t n_files, n_replaced, n_troubles;
    char *why;                    /* of the error that stopped delivery */
    struct disp_logbook *logbook; /* or NULL */
    struct disp_traffic *traffic; /* likewise */

    /* The file being written. */
    msg_Piece piece;
    char *path;
    int parent_fd, fd;
    bool diverted;
    bool in_part; /* it goes to the log of what tasks append */
};

/* How far this machine has delivered a job. The coordinator knows too, but only as of its last commit. */
struct disp_bookmark {
    int fd;
    uint64_t job;
    struct {
        double created_unix_s; /* tells the job from an earlier one with its number */
        uint64_t cursor;
    } entry;
};

/* ---- bookmark.c */

/* Where the records of a pool's jobs are; a new string. */
char *disp_records_folder(uint64_t pool);

/* Takes the job's lock on this machine, or ends the process. */
void disp_bookmark_open(struct disp_bookmark *bookmark, uint64_t pool, uint64_t job, double created_unix_s);
void disp_bookmark_set(struct disp_bookmark *bookmark, uint64_t cursor);

/* ---- landing.c */

void disp_landing_init(struct disp_landing *landing, const char *folder, uint64_t pool, uint64_t job);

/* Takes a task's pieces in order, and then NULL. Output streams are ignored. */
int disp_landing_take(struct disp_landing *landing, uint64_t task, const msg_Piece *piece);

/* Keeps in the record what stands at `path`, which is `name` in `parent_fd`. */
int disp_landing_keep_replaced(struct disp_landing *landing, const char *name, const struct stat *status);

/* Makes what has landed durable. */
int disp_landing_sync(struct disp_landing *landing);

/* The job is over: drops what only a later delivery would need. */
void disp_landing_finish(const struct disp_landing *landing);

/* Where the large output of the nth result of a batch waits; a new string. */
char *disp_landing_incoming_path(const struct disp_landing *landing, unsigned n);

/* ---- logbook.c: --results and --joblog */

/* Both return the option's argument, or end the process if it cannot work here. */
const char *disp_logbook_check_folder(const char *folder);
const char *disp_logbook_check_log(const char *file);

/* Gives the landing a logbook, if the job asks for one. `is_new` if nothing has been delivered yet. */
void disp_logbook_open(struct disp_landing *landing, const msg_JobSpec *spec, uint64_t pool, uint64_t job,
                       bool is_new);

/* Whether stdout and stderr go to files, and are not printed. */
bool disp_logbook_keeps_streams(const struct disp_landing *landing);

/* Both do nothing without a logbook, and set the landing's `why` on an error. */
int disp_logbook_take(struct disp_landing *landing, const msg_Result *result, struct bytes output);
int disp_logbook_sync(struct disp_landing *landing);

/* ---- traffic.c */

/* Where that of the job's program is kept; a new string. */
char *disp_traffic_path(const msg_JobSpec *spec);

/* Has the landing gather it, if the job is an MPI program. */
void disp_traffic_open(struct disp_landing *landing, const msg_JobSpec *spec);

/* Both do nothing with NULL. The first takes a RankReport; the second tells the user, and keeps the table. */
void disp_traffic_take(struct disp_traffic *traffic, struct bytes encoded);
void disp_traffic_sum_up(struct disp_traffic *traffic);

/* ---- joining.c */

/* Takes the pieces of what a task appended to one file, and then NULL. */
int disp_joining_add(struct disp_landing *landing, uint64_t task, const msg_Piece *piece);

/* Whether anything waits to be appended. */
bool disp_joining_is_due(const struct disp_landing *landing);

/* No result is to come, or to come again: appends all that waits. On an error, `why` is set. */
int disp_joining_finish(struct disp_landing *landing);

/* ---- deliver.c */

/* Delivers a list of Result, whose large outputs have been fetched. On an error, `why` is set. */
int disp_deliver(struct disp_landing *landing, struct bytes results);
