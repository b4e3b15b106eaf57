/* Everything durable: one SQLite database, and large files beside it. All SQL lives in this folder.
 *
 * After start-up these functions run only on the store's lane, between coord_store_begin() and
 * coord_store_commit(). Lists are those of wire/format/message.h. */
#pragma once

#include "base/sql.h"
#include "wire/format/message.h"

/* Files up to this size live in the database, where they share its commits. */
#define COORD_SMALL_FILE_BYTES (64 * KIB)

/* Of a job's row: a plugin's dispatcher can come back to it. */
#define COORD_OUTLIVES_SUBMITTER "(in_rounds AND tasks AND NOT in_place)"

/* Before a neighbour's name, it makes that of its user. No person's has a colon. */
#define COORD_NEIGHBOUR_PREFIX "pool:"

struct coord_store {
    struct base_sql *sql;
    char *folder;
    /* Fixed once open, so the loop may read them. */
    uint64_t pool_id;
    uint64_t epoch; /* counts the coordinator's starts */
    uint8_t secret[WIRE_SECRET_BYTES];
    uint64_t last_use; /* a rowid of job_file: cursors count on none being used twice */
    /* Of the transaction in hand. */
    GHashTable *folders_to_sync;
    GArray *files_to_remove;
};

/* Someone who has proved a credential. */
struct coord_member {
    uint32_t id;
    uint32_t user; /* whose jobs these are; for an agent, whose alone it takes, or 0 */
    msg_Role role;
    char name[WIRE_NAME_BYTES];
    msg_Service service; /* of an agent that is registering */
    bool is_pilot;       /* likewise */
};

/* A neighbouring pool that lends to this one counts as an agent. */
static inline bool coord_role_takes_tasks(msg_Role role)
{
    return role == msg_ROLE_AGENT || role == msg_ROLE_POOL;
}

/* The same, of a row of member or invitation. */
#define COORD_TAKES_TASKS "role IN (1, 4)"

/* ---- store.c */

/* Opens the store in `folder`, whose lock the caller holds, and settles what the last run left undone. */
int coord_store_open(struct coord_store *store, const char *folder, char **out_why);
/* Only the database, brought up to date. */
int coord_store_open_database(const char *folder, struct base_sql **out_sql, char **out_why);
void coord_store_begin(void *store);
void coord_store_commit(void *store);

/* ---- members.c */

/* Makes the user if need be. */
uint32_t coord_store_user_named(struct coord_store *store, const char *name);
void coord_store_invite(struct coord_store *store, const msg_Invite *invite, struct bytes secret);

/* Finds a credential, or enrols it against an agent's that it was cloned from, or an invitation. -EACCES with
 * the reason otherwise. */
int coord_store_admit(struct coord_store *store, const msg_Hello *hello, struct coord_member *out_member,
                      char **out_why);

/* The embedded pool's one user or one agent. */
void coord_store_admit_local(struct coord_store *store, const msg_Hello *hello,
                             struct coord_member *out_member);

/* Steps a query whose first columns are a member's id, user, role and name. False after the last row. */
bool coord_store_read_member(sqlite3_stmt *row, struct coord_member *out_member);

void coord_store_set_facts(struct coord_store *store, uint32_t agent, const msg_Facts *facts);

/* False if no agent has that name. */
bool coord_store_set_service(struct coord_store *store, const char *name, msg_Service service,
                             struct coord_member *out_agent);
msg_Service coord_store_get_service(struct coord_store *store, uint32_t agent);

/* Visits each agent that has ever told its facts. */
typedef void coord_agent_visitor(void *context, const struct coord_member *agent, const msg_Facts *facts);
void coord_store_visit_agents(struct coord_store *store, coord_agent_visitor *visit, void *context);

/* Appends an AgentOffer for each agent that `who` may use, as last seen. */
void coord_store_list_agents(struct coord_store *store, const struct coord_member *who, GString *out_list);

/* ---- credentials.c */

/* Appends a Credential for each member, and for each token that still works. */
void coord_store_list_credentials(struct coord_store *store, GString *out_list);

/* Revokes what `target` names, as docs/admins.md tells, and appends a Credential for each. Returns the
 * user's id if it names a user, 0 if something else, or a negative errno with the reason. */
int coord_store_revoke(struct coord_store *store, const char *target, bool spares_clones, GString *out_list,
                       char **out_why);

/* What the holder of a revoked credential is told. */
const char *coord_revoked_text(msg_Role role);

/* Revokes the one credential, and appends it. */
void coord_store_log_out(struct coord_store *store, uint32_t member, GString *out_list);

/* ---- shares.c */

/* Appends a Share, with its id, name and weight, for each user that `who` may see. */
void coord_store_list_shares(struct coord_store *store, const struct coord_member *who, GString *out_list);

/* False if there is no such user. */
bool coord_store_set_weight(struct coord_store *store, const char *user, float weight);

/* Keeps the usage of each Share of the list. */
void coord_store_set_usages(struct coord_store *store, struct bytes shares);

typedef void coord_share_visitor(void *context, const msg_Share *share, double age_s);
void coord_store_visit_shares(struct coord_store *store, coord_share_visitor *visit, void *context);

/* ---- jobs.c */

uint64_t coord_store_last_job(struct coord_store *store);
void coord_store_add_job(struct coord_store *store, uint64_t job, uint32_t user, const msg_JobSpec *spec);

/* Sets the number of tasks, unless the job has ended. */
void coord_store_grow_job(struct coord_store *store, uint64_t job, uint64_t tasks, bool last);

/* The submitter has gone: an open job gains no more tasks, and one that was never accepted is cancelled. */
void coord_store_abandon_job(struct coord_store *store, uint64_t job);
void coord_store_cancel_job(struct coord_store *store, uint64_t job);

/* Its files could not all land, so it fails even if every task succeeds. */
void coord_store_trouble_job(struct coord_store *store, uint64_t job);

/* Ends the job if all its tasks have results. */
void coord_store_settle_job(struct coord_store *store, uint64_t job);

/* The job that `who` means by `job` (0: their latest), or 0 if they may see none such. */
uint64_t coord_store_find_job(struct coord_store *store, const struct coord_member *who, uint64_t job,
                              bool own_only);

enum coord_detail {
    COORD_COUNTS,
    COORD_COMMAND,     /* and the spec */
    COORD_FAILURES,    /* and the first failures */
    COORD_ENVIRONMENT, /* the spec with its environment, which is for the job's own user */
};

/* *out_status points into `storage`. */
void coord_store_get_status(struct coord_store *store, uint64_t job, enum coord_detail detail,
                            GString *storage, msg_JobStatus *out_status);
void coord_store_list_jobs(struct coord_store *store, const struct coord_member *who, GString *out_list);

typedef void coord_job_visitor(void *context, uint32_t user, const msg_JobSpec *spec,
                               const msg_JobStatus *status);
void coord_store_visit_unfinished(struct coord_store *store, coord_job_visitor *visit, void *context);

/* Deletes a bounded part of what has outlived `retention_s`. True if there may be more. */
bool coord_store_expire(struct coord_store *store, double retention_s);

/* Cancels the job, hides it, and deletes a bounded part of it. True if there is more, which expiry sees to.
 */
bool coord_store_remove_job(struct coord_store *store, uint64_t job);

/* Also has the job use its bundles. */
void coord_store_set_spec(struct coord_store *store, uint64_t job, const msg_JobSpec *spec);

/* Appends its whole JobSpec. */
void coord_store_get_spec(struct coord_store *store, uint64_t job, GString *out);

static inline bool coord_state_is_final(msg_JobState state)
{
    return state >= msg_JOB_DONE;
}

/* ---- control.c */

/* Fills in the status's fields for holding, waiting and reopening. */
void coord_store_get_controls(struct coord_store *store, msg_JobStatus *status);
void coord_store_hold_job(struct coord_store *store, uint64_t job, bool held);

/* Has a new job wait for the one that its spec names. If it cannot, the job is removed,
 * and the reason is returned as a new string. */
char *coord_store_set_earlier(struct coord_store *store, uint64_t job, uint32_t user,
                              const msg_JobSpec *spec);

/* Moves the job's wait on by how the earlier job now stands. */
void coord_store_review_wait(struct coord_store *store, uint64_t job);

/* Has the job stage again, without its inputs and its failures. */
void coord_store_reopen_job(struct coord_store *store, uint64_t job, uint64_t first_serial);

/* ---- rounds.c */

/* The first task that has not been forgotten. */
uint64_t coord_store_first_kept(struct coord_store *store, uint64_t job);

/* So many tasks of a new round are coming. If all before have ended, a bounded part of them is deleted. */
void coord_store_forget_rounds(struct coord_store *store, uint64_t job, uint64_t n_new);

/* Deletes what was sent of a round that no Grow ended. */
void coord_store_drop_unfinished_round(struct coord_store *store, uint64_t job);

/* ---- rows.c */

/* Appends a Row for some of the tasks from `next` on, and advances it. */
void coord_store_get_rows(struct coord_store *store, uint64_t job, msg_Rows *rows, GString *out_list);

/* ---- tasks.c */

void coord_store_add_values(struct coord_store *store, uint64_t job, const msg_Values *values, uint64_t first,
                            uint64_t count);
void coord_store_add_inputs(struct coord_store *store, uint64_t job, struct bytes inputs);

/* Appends the inputs that every task of the job needs. -E2BIG past WIRE_INPUT_LIST_MAX_BYTES. */
int coord_store_get_job_inputs(struct coord_store *store, uint64_t job, GString *out_list);

/* Appends a Task for each number from *next to `end` that has no result, up to `max_count` of them or
 * about a mebibyte, and advances *next. -E2BIG as above. */
int coord_store_get_tasks(struct coord_store *store, uint64_t job, uint32_t axes, uint64_t *next,
                          uint64_t end, uint32_t max_count, GString *out_list);

/* Appends a Task without inputs for each number from `first` to `end`, up to about a mebibyte. */
void coord_store_get_payloads(struct coord_store *store, uint64_t job, uint32_t axes, uint64_t first,
                              uint64_t end, GString *out_list);

/* ---- results.c */

/* Keeps the first result of each task of a staging or running job, and ignores any other. */
void coord_store_add_results(struct coord_store *store, uint64_t job, struct bytes results);

/* The first place in the order of delivery that is behind all that the job has used. */
uint64_t coord_store_next_place(struct coord_store *store, uint64_t job);

/* Appends the results that are next in the job's order, and advances *cursor. */
void coord_store_get_results(struct coord_store *store, uint64_t job, uint64_t *cursor, GString *out_list);
void coord_store_get_failures(struct coord_store *store, uint64_t job, GString *out_list);

/* Appends up to `max_count` of the last results in the job's order, without their output and values. */
void coord_store_get_last_results(struct coord_store *store, uint64_t job, uint32_t max_count,
                                  GString *out_list);
void coord_store_set_delivered(struct coord_store *store, uint64_t job, uint64_t cursor, bool all);

/* ---- checkpoints.c */

/* Makes a verified file, as in coord_store_add_file(), its task's checkpoint, and drops the one before.
 * -ESTALE if the task has ended, or has one that stands for more. */
int coord_store_set_checkpoint(struct coord_store *store, const msg_Checkpoint *checkpoint, const char *path,
                               struct bytes content);

/* Fills in the task's checkpoint, if it has one. */
void coord_store_get_checkpoint(struct coord_store *store, msg_Task *task);

/* Drops those of tasks that have a result, or all if the job has ended. */
void coord_store_sweep_checkpoints(struct coord_store *store, uint64_t job);

/* ---- faults.c */

/* An agent is present while it may hold attempts. */
void coord_store_set_present(struct coord_store *store, uint32_t agent, bool is_present);
void coord_store_get_present(struct coord_store *store, GHashTable *out_ids);

/* Ends it as failed, whatever is left to run. */
void coord_store_halt_job(struct coord_store *store, uint64_t job);

/* Makes a failure of the task's result, if that file is its output. */
bool coord_store_void_result(struct coord_store *store, const msg_Damage *damage);

/* ---- programs.c */

/* Past this, the program that a user ran longest ago is forgotten. */
#define COORD_PROGRAMS_PER_USER 32

/* Appends the program's cost model, if it has one. */
void coord_store_get_program(struct coord_store *store, uint32_t user, uint64_t key, GString *out_model);
void coord_store_set_program(struct coord_store *store, uint32_t user, uint64_t key, struct bytes model);

/* ---- files.c */

/* Forgets a file of the job's user even though it is in use. */
void coord_store_discard_file(struct coord_store *store, uint64_t job, const uint8_t hash[WIRE_HASH_BYTES]);

/* Notes that a job uses a file, whether or not it has arrived. */
void coord_store_use_file(struct coord_store *store, uint64_t job, const msg_Blob *blob);

/* Undoes one such note; after the last, the job lets go of the file. */
void coord_store_unuse_file(struct coord_store *store, uint64_t job, const msg_Blob *blob);

/* Appends a Blob for up to `max_count` files that the job uses and its user lacks. *cursor starts at 0. */
void coord_store_get_missing(struct coord_store *store, uint64_t job, uint64_t *cursor, uint32_t max_count,
                             GString *out_list);

/* A new path at which a large file can arrive. Safe on the loop. */
char *coord_store_incoming_path(const struct coord_store *store);

/* Keeps a verified file for the job's user: from `path`, or else `content`. */
int coord_store_add_file(struct coord_store *store, uint64_t job, const msg_Blob *blob, const char *path,
                         struct bytes content);

/* The same for a file whose use the caller records; and its removal, unless a job or a checkpoint uses it. */
int coord_store_put_file(struct coord_store *store, uint64_t user, const msg_Blob *blob, const char *path,
                         struct bytes content);
void coord_store_drop_file(struct coord_store *store, uint64_t user, const uint8_t hash[WIRE_HASH_BYTES]);

/* Finds a file that the job uses: gives its path, or else appends its content. False if there is none. */
bool coord_store_find_file(struct coord_store *store, uint64_t job, const uint8_t hash[WIRE_HASH_BYTES],
                           char **out_path, GString *out_content);

/* Lets go of up to `max_count` of the files that a job took up after row `cursor`, and returns how many. */
int coord_store_release_files(struct coord_store *store, uint64_t job, uint64_t cursor, uint32_t max_count);

/* The file system's part of a commit: before it, and after it. */
void coord_store_sync_files(struct coord_store *store);
void coord_store_remove_files(struct coord_store *store);
void coord_store_open_files(struct coord_store *store);
