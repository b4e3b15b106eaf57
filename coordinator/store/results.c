/* Results, and how far they have been delivered. */
#include "base/clock.h"
#include "coordinator/store/quotas.h"

/* A batch ends once its results, or the files that hold their large outputs, reach these sizes. */
#define DELIVERY_BYTES MIB
#define DELIVERY_STORED_BYTES (64 * MIB)
#define MAX_SHOWN_FAILURES 20
#define LAST_RESULTS_BYTES (8 * MIB)

/* Where the results since the job was last reopened start. */
static uint64_t first_place_of(struct coord_store *store, uint64_t job)
{
    return SQL_NUMBER(store->sql, "SELECT first_place FROM job WHERE id = ?", SQL_INT(job));
}

uint64_t coord_store_next_place(struct coord_store *store, uint64_t job)
{
    uint64_t first = first_place_of(store, job);
    uint64_t next = SQL_NUMBER(store->sql, "SELECT max(place) + 1 FROM result WHERE job = ?", SQL_INT(job));

    return MAX(first, next);
}

/* In a reopened job, a gap can also be a failure that was dropped, or tasks that had succeeded before. */
static bool is_gap_for_good(struct coord_store *store, uint64_t job, uint64_t from, uint64_t to)
{
    uint64_t first = first_place_of(store, job);

    from = MAX(from, first);
    return first &&
           (to <= from ||
            SQL_NUMBER(store->sql, "SELECT count(*) FROM result WHERE job = ? AND task >= ? AND task < ?",
                       SQL_INT(job), SQL_INT(from - first), SQL_INT(to - first)) == to - from);
}

void coord_store_add_results(struct coord_store *store, uint64_t job, struct bytes results)
{
    msg_JobStatus status;
    msg_Result result;

    coord_store_get_status(store, job, COORD_COUNTS, NULL, &status);
    if (status.state != msg_JOB_RUNNING && status.state != msg_JOB_STAGING)
        return;
    bool keep_order = SQL_NUMBER(store->sql, "SELECT keep_order FROM job WHERE id = ?", SQL_INT(job));
    uint64_t first_place = first_place_of(store, job), next_place = coord_store_next_place(store, job);
    uint64_t added_bytes = 0;
    bool has_files = false;

    for (struct bytes item; wire_list_next(&results, &item) && WIRE_DECODE(item, Result, &result);) {
        bool failed = wire_result_failed(&result);
        uint64_t place = keep_order ? first_place + result.attempt.task : next_place;
        has_files |= result.has_files;
        if (SQL_RUN(store->sql, "INSERT OR IGNORE INTO result VALUES (?, ?, ?, ?, ?)", SQL_INT(job),
                    SQL_INT(result.attempt.task), SQL_INT(place), SQL_INT(failed), SQL_BLOB(item))) {
            ++*(failed ? &status.failed : &status.done);
            next_place++;
            added_bytes += COORD_ROW_BYTES + item.size;
        }
    }
    SQL_RUN(store->sql,
            "UPDATE user SET stored_bytes = stored_bytes + ? WHERE id = (SELECT user FROM job WHERE id = ?)",
            SQL_INT(added_bytes), SQL_INT(job));
    if (has_files)
        SQL_RUN(store->sql, "UPDATE job SET made_files = 1 WHERE id = ?", SQL_INT(job));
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

    /* Skipped tasks have their results before the job is accepted. */
    if (!SQL_NUMBER(store->sql, "SELECT tasks FROM job WHERE id = ?", SQL_INT(job)))
        return;
    /* A gap is a task that is still to finish, unless the job was cancelled. */
    while (out_list->len < DELIVERY_BYTES && stored_bytes < DELIVERY_STORED_BYTES && base_sql_row(row) &&
           (ended || base_sql_uint(row, 0) == *cursor ||
            is_gap_for_good(store, job, *cursor, base_sql_uint(row, 0)))) {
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

void coord_store_get_last_results(struct coord_store *store, uint64_t job, uint32_t max_count,
                                  GString *out_list)
{
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql, "SELECT result FROM result WHERE job = ? ORDER BY place DESC LIMIT ?",
                  SQL_INT(job), SQL_INT(max_count));
    size_t read_bytes = 0;

    for (msg_Result result; read_bytes < LAST_RESULTS_BYTES && base_sql_row(row) &&
                            WIRE_DECODE(base_sql_bytes(row, 0), Result, &result);) {
        read_bytes += base_sql_bytes(row, 0).size;
        result.output.size = result.detail.size = result.payload.size = 0;
        WIRE_LIST_ADD(out_list, Result, &result);
    }
}

void coord_store_set_delivered(struct coord_store *store, uint64_t job, uint64_t cursor, bool all)
{
    SQL_RUN(store->sql, "UPDATE job SET cursor = ?1 WHERE id = ?2 AND cursor < ?1 AND NOT in_rounds",
            SQL_INT(cursor), SQL_INT(job));
    if (all)
        SQL_RUN(store->sql, "UPDATE job SET collected_unix_s = ? WHERE id = ? AND collected_unix_s IS NULL",
                SQL_REAL(base_unix_s()), SQL_INT(job));
}
