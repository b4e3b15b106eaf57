/* Holding a job, its wait for an earlier one, and reopening it. */
#include "coordinator/store/store.h"

void coord_store_get_controls(struct coord_store *store, msg_JobStatus *status)
{
    AUTO_RESET sqlite3_stmt *row = SQL_QUERY(
        store->sql,
        "SELECT held AND finished_unix_s IS NULL, earlier, awaiting, first_serial FROM job WHERE id = ?",
        SQL_INT(status->id));

    if (!base_sql_row(row))
        return;
    status->held = base_sql_uint(row, 0);
    status->after = base_sql_uint(row, 1);
    status->awaiting = (msg_Awaiting)base_sql_uint(row, 2);
    status->first_serial = base_sql_uint(row, 3);
}

void coord_store_hold_job(struct coord_store *store, uint64_t job, bool held)
{
    SQL_RUN(store->sql, "UPDATE job SET held = ? WHERE id = ?", SQL_INT(held), SQL_INT(job));
}

static msg_Awaiting awaiting_of(struct coord_store *store, uint64_t earlier)
{
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql,
                  "SELECT state, made_files, collected_unix_s NOTNULL FROM job WHERE id = ? AND NOT removed",
                  SQL_INT(earlier));

    if (!base_sql_row(row) || base_sql_uint(row, 0) > msg_JOB_DONE)
        return msg_AWAITING_IN_VAIN;
    if (base_sql_uint(row, 0) != msg_JOB_DONE)
        return msg_AWAITING_END;
    if (!base_sql_uint(row, 1))
        return msg_AWAITING_NOTHING;
    return base_sql_uint(row, 2) ? msg_AWAITING_SHIPMENT : msg_AWAITING_DELIVERY;
}

char *coord_store_set_earlier(struct coord_store *store, uint64_t job, uint32_t user, const msg_JobSpec *spec)
{
    uint64_t found = SQL_NUMBER(
        store->sql, "SELECT max(id) FROM job WHERE user = ? AND id < ? AND ? IN (0, id) AND NOT removed",
        SQL_INT(user), SQL_INT(job), SQL_INT(spec->after));
    msg_Awaiting awaiting = awaiting_of(store, found);

    if (awaiting == msg_AWAITING_IN_VAIN) {
        coord_store_remove_job(store, job);
        return found ? g_strdup_printf("job %lu has ended without success, so nothing can run after it.\n"
                                       "See `fallow status %lu`, or leave out --after.",
                                       found, found)
                     : g_strdup("--after names no job of yours.\n`fallow jobs` lists them.");
    }
    /* Files that came home while the new job's inputs were being read may be missing from those. */
    if (awaiting == msg_AWAITING_SHIPMENT && spec->after_is_home)
        awaiting = msg_AWAITING_NOTHING;
    SQL_RUN(store->sql, "UPDATE job SET earlier = ?, awaiting = ? WHERE id = ?", SQL_INT(found),
            SQL_INT(awaiting), SQL_INT(job));
    return NULL;
}

void coord_store_review_wait(struct coord_store *store, uint64_t job)
{
    uint64_t earlier = SQL_NUMBER(
        store->sql, "SELECT earlier FROM job WHERE id = ? AND awaiting IN (?, ?) AND finished_unix_s IS NULL",
        SQL_INT(job), SQL_INT(msg_AWAITING_END), SQL_INT(msg_AWAITING_DELIVERY));
    if (!earlier)
        return;

    msg_Awaiting awaiting = awaiting_of(store, earlier);
    SQL_RUN(store->sql, "UPDATE job SET awaiting = ? WHERE id = ?", SQL_INT(awaiting), SQL_INT(job));
    if (awaiting == msg_AWAITING_IN_VAIN)
        coord_store_cancel_job(store, job);
}

void coord_store_reopen_job(struct coord_store *store, uint64_t job, uint64_t first_serial)
{
    if (!SQL_RUN(store->sql,
                 "UPDATE job SET state = ?, open = 1, failed = 0, held = held AND finished_unix_s IS NULL, "
                 "awaiting = 0, finished_unix_s = NULL, collected_unix_s = NULL, first_serial = ?, "
                 "first_place = ? WHERE id = ? AND NOT removed",
                 SQL_INT(msg_JOB_STAGING), SQL_INT(first_serial), SQL_INT(coord_store_next_place(store, job)),
                 SQL_INT(job)))
        return;
    SQL_RUN(store->sql, "DELETE FROM result INDEXED BY result_failed WHERE job = ? AND failed", SQL_INT(job));
    SQL_RUN(store->sql, "DELETE FROM input WHERE job = ?", SQL_INT(job));
    /* What an interrupted shipment had announced may no longer exist at home. */
    SQL_RUN(store->sql,
            "DELETE FROM job_file WHERE job = ? AND NOT EXISTS "
            "(SELECT 1 FROM file WHERE file.user = job_file.user AND file.hash = job_file.hash)",
            SQL_INT(job));
}
