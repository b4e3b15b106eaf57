/* What faults change in the store: who is present, jobs that halt, and files that have been damaged. */
#include "coordinator/store/store.h"

void coord_store_set_present(struct coord_store *store, uint32_t agent, bool is_present)
{
    if (is_present)
        SQL_RUN(store->sql, "INSERT OR IGNORE INTO presence VALUES (?)", SQL_INT(agent));
    else
        SQL_RUN(store->sql, "DELETE FROM presence WHERE agent = ?", SQL_INT(agent));
}

void coord_store_get_present(struct coord_store *store, GHashTable *out_ids)
{
    AUTO_RESET sqlite3_stmt *row = SQL_QUERY(store->sql, "SELECT agent FROM presence");

    while (base_sql_row(row))
        g_hash_table_add(out_ids, GUINT_TO_POINTER(base_sql_uint(row, 0)));
}

void coord_store_halt_job(struct coord_store *store, uint64_t job)
{
    bool was_running =
        SQL_NUMBER(store->sql, "SELECT finished_unix_s IS NULL FROM job WHERE id = ?", SQL_INT(job));

    coord_store_cancel_job(store, job);
    if (was_running)
        SQL_RUN(store->sql, "UPDATE job SET state = ? WHERE id = ?", SQL_INT(msg_JOB_FAILED), SQL_INT(job));
}

static void get_result(struct coord_store *store, uint64_t job, uint64_t task, GString *out)
{
    AUTO_RESET sqlite3_stmt *row = SQL_QUERY(
        store->sql, "SELECT result FROM result WHERE job = ? AND task = ?", SQL_INT(job), SQL_INT(task));

    if (base_sql_row(row))
        bytes_append(out, base_sql_bytes(row, 0));
}

bool coord_store_void_result(struct coord_store *store, const msg_Damage *damage)
{
    g_autoptr(GString) before = g_string_new(NULL), after = g_string_new(NULL);
    msg_Result result;

    get_result(store, damage->job, damage->task, before);
    if (!WIRE_DECODE(bytes_of(before), Result, &result) || !result.has_stored ||
        memcmp(result.stored.hash, damage->blob.hash, WIRE_HASH_BYTES) != 0)
        return false;

    SQL_RUN(store->sql,
            "UPDATE job SET done = done - ?1, failed = failed + ?1, state = iif(state = ?2, ?3, state) "
            "WHERE id = ?4",
            SQL_INT(!wire_result_failed(&result)), SQL_INT(msg_JOB_DONE), SQL_INT(msg_JOB_FAILED),
            SQL_INT(damage->job));
    result.has_stored = false;
    result.outcome = msg_OUTCOME_STOPPED;
    result.detail = bytes_of_text("its output was damaged on the coordinator's disk; run it again");
    wire_encode(after, &msg_Result_msg, &result);
    SQL_RUN(store->sql, "UPDATE result SET failed = 1, result = ? WHERE job = ? AND task = ?",
            SQL_BLOB(bytes_of(after)), SQL_INT(damage->job), SQL_INT(damage->task));
    return true;
}
