/* A job's row, from submission to expiry. */
#include "base/clock.h"
#include "coordinator/store/store.h"

#define MAX_LISTED_JOBS 1000
#define LISTED_WORDS_BYTES (4 * KIB)
/* Rows deleted in one commit: some tens of milliseconds. */
#define EXPIRY_ROWS 10000

uint64_t coord_store_last_job(struct coord_store *store)
{
    return SQL_NUMBER(store->sql, "SELECT seq FROM sqlite_sequence WHERE name = 'job'");
}

void coord_store_set_spec(struct coord_store *store, uint64_t job, const msg_JobSpec *spec)
{
    g_autoptr(GString) encoded = g_string_new(NULL);
    struct bytes bundles = spec->bundles;

    wire_encode(encoded, &msg_JobSpec_msg, spec);
    SQL_RUN(store->sql, "INSERT OR REPLACE INTO job_spec SELECT id, ? FROM job WHERE id = ? AND NOT removed",
            SQL_BLOB(bytes_of(encoded)), SQL_INT(job));
    for (msg_Bundle bundle; WIRE_LIST_NEXT(&bundles, Bundle, &bundle);)
        coord_store_use_file(store, job, &bundle.blob);
}

void coord_store_add_job(struct coord_store *store, uint64_t job, uint32_t user, const msg_JobSpec *spec)
{
    SQL_RUN(store->sql,
            "INSERT INTO job (id, user, state, keep_order, in_place, in_rounds, created_unix_s) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            SQL_INT(job), SQL_INT(user), SQL_INT(msg_JOB_STAGING), SQL_INT(spec->keep_order),
            SQL_INT(spec->in_place), SQL_INT(spec->kind == msg_TASK_OPAQUE), SQL_REAL(base_unix_s()));
    coord_store_set_spec(store, job, spec);
}

void coord_store_settle_job(struct coord_store *store, uint64_t job)
{
    SQL_RUN(store->sql,
            "UPDATE job SET state = iif(failed OR cut_short OR troubled, ?, ?), finished_unix_s = ? "
            "WHERE id = ? AND finished_unix_s IS NULL AND NOT open AND done + failed = tasks",
            SQL_INT(msg_JOB_FAILED), SQL_INT(msg_JOB_DONE), SQL_REAL(base_unix_s()), SQL_INT(job));
}

void coord_store_grow_job(struct coord_store *store, uint64_t job, uint64_t tasks, bool last)
{
    SQL_RUN(store->sql, "UPDATE job SET state = ?, tasks = ?, open = ? WHERE id = ? AND open",
            SQL_INT(msg_JOB_RUNNING), SQL_INT(tasks), SQL_INT(!last), SQL_INT(job));
    coord_store_settle_job(store, job);
}

void coord_store_cancel_job(struct coord_store *store, uint64_t job)
{
    SQL_RUN(
        store->sql,
        "UPDATE job SET state = ?, open = 0, finished_unix_s = ? WHERE id = ? AND finished_unix_s IS NULL",
        SQL_INT(msg_JOB_CANCELLED), SQL_REAL(base_unix_s()), SQL_INT(job));
    coord_store_sweep_checkpoints(store, job);
}

void coord_store_trouble_job(struct coord_store *store, uint64_t job)
{
    SQL_RUN(store->sql,
            "UPDATE job SET troubled = 1, state = iif(state = ?, ?, state) WHERE id = ? AND NOT troubled",
            SQL_INT(msg_JOB_DONE), SQL_INT(msg_JOB_FAILED), SQL_INT(job));
}

void coord_store_abandon_job(struct coord_store *store, uint64_t job)
{
    if (!SQL_RUN(store->sql,
                 "UPDATE job SET open = 0, cut_short = cut_short OR NOT first_serial "
                 "WHERE id = ? AND open AND NOT " COORD_OUTLIVES_SUBMITTER,
                 SQL_INT(job)))
        return;
    if (SQL_NUMBER(store->sql, "SELECT state = ? OR in_rounds FROM job WHERE id = ?",
                   SQL_INT(msg_JOB_STAGING), SQL_INT(job)))
        coord_store_cancel_job(store, job);
    coord_store_settle_job(store, job);
}

uint64_t coord_store_find_job(struct coord_store *store, const struct coord_member *who, uint64_t job,
                              bool own_only)
{
    if (!job)
        return SQL_NUMBER(store->sql, "SELECT max(id) FROM job WHERE user = ? AND NOT removed",
                          SQL_INT(who->user));
    return SQL_NUMBER(store->sql, "SELECT id FROM job WHERE id = ? AND (user = ? OR ?) AND NOT removed",
                      SQL_INT(job), SQL_INT(who->user), SQL_INT(who->role == msg_ROLE_ADMIN && !own_only));
}

static void get_counts(struct coord_store *store, uint64_t job, msg_JobStatus *out_status)
{
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql,
                  "SELECT state, tasks, done, failed, open, cut_short, collected_unix_s NOTNULL, cursor, "
                  "created_unix_s, "
                  "finished_unix_s, name, troubled FROM job JOIN user ON user.id = job.user WHERE job.id = ?",
                  SQL_INT(job));

    *out_status = (msg_JobStatus){.id = job, .state = msg_JOB_CANCELLED};
    if (!base_sql_row(row))
        return;
    out_status->state = (msg_JobState)base_sql_uint(row, 0);
    out_status->tasks = base_sql_uint(row, 1);
    out_status->done = base_sql_uint(row, 2);
    out_status->failed = base_sql_uint(row, 3);
    out_status->open = base_sql_uint(row, 4);
    out_status->cut_short = base_sql_uint(row, 5);
    out_status->collected = base_sql_uint(row, 6);
    out_status->cursor = base_sql_uint(row, 7);
    coord_store_get_controls(store, out_status);
    out_status->created_unix_s = sqlite3_column_double(row, 8);
    out_status->finished_unix_s = sqlite3_column_double(row, 9);
    g_strlcpy(out_status->user, base_sql_text(row, 10), sizeof out_status->user);
    out_status->troubled = base_sql_uint(row, 11);
}

void coord_store_get_spec(struct coord_store *store, uint64_t job, GString *out)
{
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql, "SELECT spec FROM job_spec WHERE job = ?", SQL_INT(job));
    if (base_sql_row(row))
        bytes_append(out, base_sql_bytes(row, 0));
}

void coord_store_get_status(struct coord_store *store, uint64_t job, enum coord_detail detail,
                            GString *storage, msg_JobStatus *out_status)
{
    get_counts(store, job, out_status);
    if (detail == COORD_COUNTS)
        return;

    g_string_truncate(storage, 0);
    if (detail == COORD_FAILURES)
        coord_store_get_failures(store, job, storage);
    size_t failures_size = storage->len;
    coord_store_get_spec(store, job, storage);
    out_status->failures = bytes_at(storage->str, failures_size);
    out_status->has_spec =
        WIRE_DECODE(bytes_after(bytes_of(storage), failures_size), JobSpec, &out_status->spec);
    if (detail != COORD_ENVIRONMENT)
        out_status->spec.environment.size = 0;
    out_status->spec.programs.size = out_status->spec.bundles.size = out_status->spec.mpi.traffic.size = 0;
}

/* Keeps a listing small whatever the commands are, by dropping their later words. */
static struct bytes first_words(struct bytes words)
{
    size_t size = 0;

    for (struct bytes rest = words, word; wire_list_next(&rest, &word);)
        if (words.size - rest.size <= LISTED_WORDS_BYTES)
            size = words.size - rest.size;
    return bytes_at(words.data, size);
}

void coord_store_list_jobs(struct coord_store *store, const struct coord_member *who, GString *out_list)
{
    g_autoptr(GString) storage = g_string_new(NULL);
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql,
                  "SELECT id FROM (SELECT id FROM job WHERE (user = ? OR ?) AND NOT removed "
                  "ORDER BY collected_unix_s NOTNULL OR state = ?, id DESC LIMIT ?) ORDER BY id",
                  SQL_INT(who->user), SQL_INT(who->role == msg_ROLE_ADMIN), SQL_INT(msg_JOB_CANCELLED),
                  SQL_INT(MAX_LISTED_JOBS));

    for (msg_JobStatus status; base_sql_row(row);) {
        coord_store_get_status(store, base_sql_uint(row, 0), COORD_COMMAND, storage, &status);
        status.spec.words = first_words(status.spec.words);
        status.spec.asked_inputs.size = 0;
        status.spec.columns.size = 0;
        status.spec.has_site = false;
        WIRE_LIST_ADD(out_list, JobStatus, &status);
    }
}

void coord_store_visit_unfinished(struct coord_store *store, coord_job_visitor *visit, void *context)
{
    AUTO_RESET sqlite3_stmt *row = SQL_QUERY(
        store->sql, "SELECT id, user, spec FROM job JOIN job_spec ON job = id WHERE finished_unix_s IS NULL");

    while (base_sql_row(row)) {
        msg_JobStatus status;
        msg_JobSpec spec;
        get_counts(store, base_sql_uint(row, 0), &status);
        if (WIRE_DECODE(base_sql_bytes(row, 2), JobSpec, &spec))
            visit(context, (uint32_t)base_sql_uint(row, 1), &spec, &status);
    }
}

#define DELETE_SOME(store, table, job, count)                                                           \
    SQL_RUN((store)->sql,                                                                               \
            "DELETE FROM " table " WHERE rowid IN (SELECT rowid FROM " table " WHERE job = ? LIMIT ?)", \
            SQL_INT(job), SQL_INT(count))

bool coord_store_remove_job(struct coord_store *store, uint64_t job)
{
    if (SQL_RUN(store->sql, "UPDATE job SET removed = 1 WHERE id = ? AND NOT removed", SQL_INT(job)))
        coord_store_cancel_job(store, job);
    if (!DELETE_SOME(store, "result", job, EXPIRY_ROWS) && !DELETE_SOME(store, "input", job, EXPIRY_ROWS) &&
        !DELETE_SOME(store, "axis_page", job, EXPIRY_ROWS / 100) &&
        !coord_store_release_files(store, job, 0, EXPIRY_ROWS / 10))
        SQL_RUN(store->sql, "DELETE FROM job WHERE id = ?", SQL_INT(job));
    return SQL_NUMBER(store->sql, "SELECT 1 FROM job WHERE id = ?", SQL_INT(job));
}

bool coord_store_expire(struct coord_store *store, double retention_s)
{
    /* Results that nobody has collected are kept for good, unless their job was cancelled. */
    uint64_t job = SQL_NUMBER(store->sql,
                              "SELECT id FROM job WHERE removed OR coalesce(collected_unix_s, iif(state = ?, "
                              "finished_unix_s, NULL)) < ?",
                              SQL_INT(msg_JOB_CANCELLED), SQL_REAL(base_unix_s() - retention_s));

    if (!job) {
        SQL_RUN(store->sql, "PRAGMA incremental_vacuum(2000)");
        return SQL_NUMBER(store->sql, "PRAGMA freelist_count") > 0;
    }
    coord_store_remove_job(store, job);
    return true;
}
