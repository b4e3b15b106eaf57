/* Each user's use of the store, and making room within their quota. */
#pragma once

#include "coordinator/store/store.h"

#define COORD_ROW_BYTES 64

/* Triggers keep user.stored_bytes, whatever code adds or deletes a row; only new results are charged by hand.
 * A row counts 64 bytes more than its
 * content, for its keys and indexes. `user` and `size` are written for the rows `new` and `old`. */
// clang-format off
#define COORD_CHARGE(table, event, user, change)                           \
    "CREATE TRIGGER " table "_" event " AFTER " event " ON " table " BEGIN " \
    "UPDATE user SET stored_bytes = stored_bytes + " change " WHERE id = " user "; END;"
#define COORD_CHARGE_BLOB(table, column)                                                                     \
    COORD_CHARGE(table, "insert", "(SELECT user FROM job WHERE id = new.job)", "64 + length(new." column ")")  \
    COORD_CHARGE(table, "delete", "(SELECT user FROM job WHERE id = old.job)", "-64 - length(old." column ")") \
    COORD_CHARGE(table, "update", "(SELECT user FROM job WHERE id = new.job)",                               \
                 "length(new." column ") - length(old." column ")")

#define COORD_QUOTA_SCHEMA                                                                              \
    COORD_CHARGE("file", "insert", "new.user", "64 + new.size")                                         \
    COORD_CHARGE("file", "delete", "old.user", "-64 - old.size")                                        \
    COORD_CHARGE_BLOB("job_spec", "spec")                                                               \
    COORD_CHARGE_BLOB("axis_page", "items")                                                             \
    COORD_CHARGE_BLOB("input", "input")                                                                 \
    COORD_CHARGE_BLOB("result", "result")                                                               \
    /* The cascade would come too late to tell whose spec it was. */                                    \
    "CREATE TRIGGER job_delete BEFORE DELETE ON job BEGIN DELETE FROM job_spec WHERE job = old.id; END;" \
    "CREATE INDEX user_full ON user (id) WHERE stored_bytes > quota_bytes;"                             \
    /* Jobs whose files, those after this rowid of job_file, have been promised room. */                \
    "CREATE TABLE intake (job INTEGER PRIMARY KEY REFERENCES job ON DELETE CASCADE,"                    \
    "  file_cursor INTEGER NOT NULL);"
// clang-format on

enum coord_room {
    COORD_ROOM_NONE,
    COORD_ROOM_COMING, /* a bounded part of what has been delivered has given way: ask again */
    COORD_ROOM_ENOUGH,
};

/* Returns the user's id, or 0 if there is no such user. */
uint32_t coord_store_set_quota(struct coord_store *store, const char *user, uint64_t quota_bytes);

/* The first user after `after` who stores more than their quota, or 0. */
uint32_t coord_store_next_full_user(struct coord_store *store, uint32_t after);

/* Whether `more_bytes` fit. If not, deletes the user's oldest delivered jobs, and after those the output of
 * other jobs' delivered results. */
enum coord_room coord_store_make_room(struct coord_store *store, uint32_t user, double more_bytes);

/* Whether the job has a result that could be delivered now. */
bool coord_store_is_collectable(struct coord_store *store, uint64_t job);

/* Makes room for the files that the job lacks after `file_cursor`, and holds it until the intake is closed.
 * With COORD_ROOM_NONE, *out_why is set unless the job's own results may yet make room. */
enum coord_room coord_store_open_intake(struct coord_store *store, uint64_t job, uint64_t file_cursor,
                                        char **out_why);
void coord_store_close_intake(struct coord_store *store, uint64_t job);
