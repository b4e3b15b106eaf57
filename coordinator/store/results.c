/* Results, and how far they have been delivered. */
#include "base/clock.h"
#include "coordinator/store/store.h"

/* A batch ends once its results, or the files that hold their large outputs, reach these sizes. */
#define DELIVERY_BYTES MIB
#define DELIVERY_STORED_BYTES (64 * MIB)
#define MAX_SHOWN_FAILURES 20

void coord_store_add_results(struct coord_store *store, uint64_t job, struct bytes results)
{
    msg_JobStatus status;
    msg_Result result;

    coord_store_get_status(store, job, COORD_COUNTS, NULL, &status);
    if (status.state != msg_JOB_RUNNING)
        return;
    bool keep_order = SQL_NUMBER(store->sql, "SELECT keep_order FROM job WHERE id = ?", SQL_INT(job));

    for (struct bytes item; wire_list_next(&results, &item) && WIRE_DECODE(item, Result, &result);) {
        bool failed = wire_result_failed(&result);
        uint64_t place = keep_order ? result.attempt.task : status.done + status.failed;
        if (SQL_RUN(store->sql, "INSERT OR IGNORE INTO result VALUES (?, ?, ?, ?, ?)", SQL_INT(job),
                    SQL_INT(result.attempt.task), SQL_INT(place), SQL_INT(failed), SQL_BLOB(item)))
            ++*(failed ? &status.failed : &status.done);
    }
    SQL_RUN(store->sql, "UPDATE job SET done = ?, failed = ? WHERE id = ?", SQL_INT(status.done),
            SQL_INT(status.failed), SQL_INT(job));
    coord_store_settle_job(store, job);
    coord_store_sweep_checkpoints(store, job);
}

void coord_store_get_results(struct coord_store *store, uint64_t job, uint64_t *cursor, GString *out_list)
{
    bool ended = SQL_NUMBER(store->sql, "SELECT finished_unix_s NOTNULL FROM job WHERE id = ?", SQL_INT(job));
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql, "SELECT place, result FROM result WHERE job = ? AND place >= ? ORDER BY place",
                  SQL_INT(job), SQL_INT(*cursor));
    uint64_t stored_bytes = 0;

    /* A gap is a task that is still to finish, unless the job was cancelled. */
    while (out_list->len < DELIVERY_BYTES && stored_bytes < DELIVERY_STORED_BYTES && base_sql_row(row) &&
           (ended || base_sql_uint(row, 0) == *cursor)) {
        msg_Result result;
        *cursor = base_sql_uint(row, 0) + 1;
        stored_bytes += WIRE_DECODE(base_sql_bytes(row, 1), Result, &result) ? result.stored.size : 0;
        wire_list_add(out_list, base_sql_bytes(row, 1));
    }
}

void coord_store_get_failures(struct coord_store *store, uint64_t job, GString *out_list)
{
    AUTO_RESET sqlite3_stmt *row = SQL_QUERY(
        store->sql,
        "SELECT result FROM result INDEXED BY result_failed WHERE job = ? AND failed ORDER BY task LIMIT ?",
        SQL_INT(job), SQL_INT(MAX_SHOWN_FAILURES));

    for (msg_Result result; base_sql_row(row) && WIRE_DECODE(base_sql_bytes(row, 0), Result, &result);) {
        result.output.size = 0;
        WIRE_LIST_ADD(out_list, Result, &result);
    }
}

void coord_store_set_delivered(struct coord_store *store, uint64_t job, uint64_t cursor, bool all)
{
    SQL_RUN(store->sql, "UPDATE job SET cursor = ?1 WHERE id = ?2 AND cursor < ?1", SQL_INT(cursor),
            SQL_INT(job));
    if (all)
        SQL_RUN(store->sql, "UPDATE job SET collected_unix_s = ? WHERE id = ? AND collected_unix_s IS NULL",
                SQL_REAL(base_unix_s()), SQL_INT(job));
}
