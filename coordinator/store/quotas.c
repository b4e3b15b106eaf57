#include "coordinator/store/quotas.h"

#include "base/clock.h"
#include "base/text.h"

/* One call's share of the store's lane. */
#define MAKE_ROOM_S 0.02
#define SHED_RESULTS 64

uint32_t coord_store_set_quota(struct coord_store *store, const char *user, uint64_t quota_bytes)
{
    return (uint32_t)SQL_NUMBER(store->sql, "UPDATE user SET quota_bytes = ? WHERE name = ? RETURNING id",
                                SQL_INT(quota_bytes), SQL_TEXT(user));
}

uint32_t coord_store_next_full_user(struct coord_store *store, uint32_t after)
{
    return (uint32_t)SQL_NUMBER(
        store->sql,
        "SELECT id FROM user INDEXED BY user_full WHERE stored_bytes > quota_bytes AND id > ? ORDER BY id",
        SQL_INT(after));
}

bool coord_store_is_collectable(struct coord_store *store, uint64_t job)
{
    return SQL_NUMBER(store->sql,
                      "SELECT 1 FROM job JOIN result ON job = id AND place = cursor "
                      "WHERE id = ? AND NOT in_rounds",
                      SQL_INT(job));
}

/* ---- Giving way */

/* Dating a job's delivery to 1970 hands it to expiry, which also ends the work after a crash. */
static bool expire_oldest(struct coord_store *store, uint32_t user)
{
    uint64_t job = SQL_NUMBER(store->sql,
                              "SELECT id FROM job WHERE user = ? AND (collected_unix_s NOTNULL OR "
                              "(state = ? AND done + failed = 0)) ORDER BY collected_unix_s",
                              SQL_INT(user), SQL_INT(msg_JOB_CANCELLED));

    return SQL_RUN(store->sql, "UPDATE job SET collected_unix_s = 0 WHERE id = ?", SQL_INT(job));
}

static void shed_result(struct coord_store *store, uint64_t job, uint64_t rowid, struct bytes encoded)
{
    g_autoptr(GString) bare = g_string_new(NULL);
    msg_Result result;

    if (!WIRE_DECODE(encoded, Result, &result) || (!result.has_stored && !result.output.size))
        return;
    if (result.has_stored)
        coord_store_unuse_file(store, job, &result.stored);
    result.has_stored = false;
    result.output.size = 0;
    wire_encode(bare, &msg_Result_msg, &result);
    SQL_RUN(store->sql, "UPDATE result SET result = ? WHERE rowid = ?", SQL_BLOB(bytes_of(bare)),
            SQL_INT(rowid));
}

/* The rows stay: they tell which tasks have finished, and how. */
static bool shed_delivered(struct coord_store *store, uint32_t user)
{
    uint64_t job =
        SQL_NUMBER(store->sql, "SELECT id FROM job WHERE user = ? AND shed < cursor", SQL_INT(user));
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql,
                  "SELECT result.rowid, result, place FROM job JOIN result ON job = id "
                  "WHERE id = ? AND place >= shed AND place < cursor ORDER BY place LIMIT ?",
                  SQL_INT(job), SQL_INT(SHED_RESULTS));
    uint64_t next = 0;

    while (base_sql_row(row)) {
        next = base_sql_uint(row, 2) + 1;
        shed_result(store, job, base_sql_uint(row, 0), base_sql_bytes(row, 1));
    }
    return SQL_RUN(store->sql, "UPDATE job SET shed = iif(?1, ?1, cursor) WHERE id = ?2", SQL_INT(next),
                   SQL_INT(job));
}

static bool fits(struct coord_store *store, uint32_t user, double more_bytes)
{
    return SQL_NUMBER(store->sql, "SELECT stored_bytes + ? <= quota_bytes FROM user WHERE id = ?",
                      SQL_REAL(more_bytes), SQL_INT(user));
}

enum coord_room coord_store_make_room(struct coord_store *store, uint32_t user, double more_bytes)
{
    int64_t start_mono_ns = base_mono_ns();

    do {
        /* A job that has begun to go goes whole, even once there is room. */
        if (SQL_NUMBER(store->sql, "SELECT 1 FROM job WHERE user = ? AND collected_unix_s = 0",
                       SQL_INT(user)))
            coord_store_expire(store, base_unix_s() - 86400);
        else if (fits(store, user, more_bytes))
            return COORD_ROOM_ENOUGH;
        else if (!expire_oldest(store, user) && !shed_delivered(store, user))
            return COORD_ROOM_NONE;
    } while (base_seconds_since(start_mono_ns) < MAKE_ROOM_S);
    return COORD_ROOM_COMING;
}

/* ---- Submissions */

/* Of all the user's intakes, counting once a file that several await. */
static double awaited_bytes(struct coord_store *store, uint32_t user)
{
    AUTO_RESET sqlite3_stmt *row = SQL_QUERY(
        store->sql,
        "SELECT total(size) FROM (SELECT max(used.size) AS size FROM intake "
        "CROSS JOIN job ON job.id = intake.job CROSS JOIN job_file AS used INDEXED BY job_file_by_job "
        "ON used.job = intake.job AND used.rowid > file_cursor WHERE job.user = ?1 AND open "
        "AND NOT EXISTS (SELECT 1 FROM file WHERE user = ?1 AND hash = used.hash) GROUP BY used.hash)",
        SQL_INT(user));

    base_sql_row(row);
    return sqlite3_column_double(row, 0);
}

static char *explain_refusal(struct coord_store *store, uint32_t user, double more_bytes)
{
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql, "SELECT stored_bytes, quota_bytes, name FROM user WHERE id = ?", SQL_INT(user));

    base_sql_row(row);
    g_autofree char *stored = base_text_size(base_sql_uint(row, 0)),
                    *quota = base_text_size(base_sql_uint(row, 1));
    g_autofree char *more = base_text_size((uint64_t)MIN(more_bytes, (double)WIRE_NO_QUOTA));
    return g_strdup_printf("the job does not fit your storage quota of %s: you store %s on the pool%s%s.\n"
                           "Collect results with `fallow wait`, send less, or ask the admin for "
                           "`fallow-coordinator quota %s SIZE`.",
                           quota, stored, more_bytes > 0 ? ", and its files would add " : ", with its values",
                           more_bytes > 0 ? more : "", base_sql_text(row, 2));
}

enum coord_room coord_store_open_intake(struct coord_store *store, uint64_t job, uint64_t file_cursor,
                                        char **out_why)
{
    uint32_t user =
        (uint32_t)SQL_NUMBER(store->sql, "SELECT user FROM job WHERE id = ? AND open", SQL_INT(job));

    /* It has been cancelled, and takes no more files. */
    if (!user)
        return COORD_ROOM_ENOUGH;
    SQL_RUN(store->sql, "INSERT OR REPLACE INTO intake VALUES (?, ?)", SQL_INT(job), SQL_INT(file_cursor));

    double more_bytes = awaited_bytes(store, user);
    if (fits(store, user, more_bytes))
        return COORD_ROOM_ENOUGH;

    /* Nothing gives way to what could never fit. */
    bool could_fit = SQL_NUMBER(store->sql, "SELECT ? <= quota_bytes FROM user WHERE id = ?",
                                SQL_REAL(more_bytes), SQL_INT(user));
    enum coord_room room = could_fit ? coord_store_make_room(store, user, more_bytes) : COORD_ROOM_NONE;
    if (room != COORD_ROOM_ENOUGH)
        coord_store_close_intake(store, job);
    if (room == COORD_ROOM_NONE &&
        !(could_fit && SQL_NUMBER(store->sql, "SELECT cursor < tasks FROM job WHERE id = ?", SQL_INT(job))))
        *out_why = explain_refusal(store, user, more_bytes);
    return room;
}

void coord_store_close_intake(struct coord_store *store, uint64_t job)
{
    SQL_RUN(store->sql, "DELETE FROM intake WHERE job = ?", SQL_INT(job));
}
