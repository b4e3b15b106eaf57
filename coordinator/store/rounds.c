/* A plugin's job, which gains tasks round by round and may go on for millions. Its cursor is the first task
 * of its present round: the dispatcher can ask for that round's results again until it sends the next. */
#include "coordinator/store/quotas.h"

/* Besides twice as many as the new tasks. */
#define FORGOTTEN_ROWS 1000

uint64_t coord_store_first_kept(struct coord_store *store, uint64_t job)
{
    return SQL_NUMBER(store->sql, "SELECT cursor FROM job WHERE id = ? AND in_rounds", SQL_INT(job));
}

void coord_store_forget_rounds(struct coord_store *store, uint64_t job, uint64_t n_new)
{
    /* The job's own files come before its first values. */
    SQL_RUN(store->sql,
            "UPDATE job SET last_own_file = (SELECT coalesce(max(rowid), 0) FROM job_file WHERE job = ?1) "
            "WHERE id = ?1 AND last_own_file IS NULL",
            SQL_INT(job));
    if (SQL_RUN(store->sql,
                "UPDATE job SET cursor = tasks, shed = tasks WHERE id = ? AND done + failed = tasks AND "
                "cursor < tasks",
                SQL_INT(job)))
        coord_store_release_files(
            store, job, SQL_NUMBER(store->sql, "SELECT last_own_file FROM job WHERE id = ?", SQL_INT(job)),
            UINT32_MAX);

    uint64_t first = coord_store_first_kept(store, job);
    SQL_RUN(store->sql,
            "DELETE FROM result WHERE rowid IN (SELECT rowid FROM result WHERE job = ? AND task < ? LIMIT ?)",
            SQL_INT(job), SQL_INT(first), SQL_INT(FORGOTTEN_ROWS + 2 * n_new));
    SQL_RUN(store->sql, "DELETE FROM axis_page WHERE job = ? AND axis = 1 AND first < ?", SQL_INT(job),
            SQL_INT(first));
    SQL_RUN(store->sql, "DELETE FROM input WHERE job = ? AND axis = ? AND key < ?", SQL_INT(job),
            SQL_INT(WIRE_AXIS_TASK), SQL_INT(first));
}

void coord_store_drop_unfinished_round(struct coord_store *store, uint64_t job)
{
    uint64_t tasks = SQL_NUMBER(store->sql, "SELECT tasks FROM job WHERE id = ?", SQL_INT(job));

    SQL_RUN(store->sql, "DELETE FROM axis_page WHERE job = ? AND axis = 1 AND first >= ?", SQL_INT(job),
            SQL_INT(tasks));
    SQL_RUN(store->sql, "DELETE FROM input WHERE job = ? AND axis = ? AND key >= ?", SQL_INT(job),
            SQL_INT(WIRE_AXIS_TASK), SQL_INT(tasks));
    /* Nobody may have these any more. */
    SQL_RUN(
        store->sql,
        "DELETE FROM job_file WHERE job = ?1 AND rowid > (SELECT last_own_file FROM job WHERE id = ?1) AND "
        "NOT EXISTS (SELECT 1 FROM file WHERE file.user = job_file.user AND file.hash = job_file.hash)",
        SQL_INT(job));
    coord_store_close_intake(store, job);
}
