/* The one checkpoint of each unfinished task that has any. */
#include <errno.h>

#include "coordinator/store/store.h"

int coord_store_set_checkpoint(struct coord_store *store, const msg_Checkpoint *checkpoint, const char *path,
                               struct bytes content)
{
    uint64_t job = checkpoint->attempt.job, task = checkpoint->attempt.task;
    struct bytes hash = bytes_at(checkpoint->blob.hash, WIRE_HASH_BYTES);
    uint64_t user = SQL_NUMBER(store->sql,
                               "SELECT user FROM job WHERE id = ?1 AND finished_unix_s IS NULL "
                               "AND NOT EXISTS (SELECT 1 FROM result WHERE job = ?1 AND task = ?2) "
                               "AND NOT EXISTS (SELECT 1 FROM checkpoint WHERE job = ?1 AND task = ?2 "
                               "AND saved_s > ?3)",
                               SQL_INT(job), SQL_INT(task), SQL_REAL(checkpoint->saved_s));

    if (!user)
        return -ESTALE;

    msg_Task before = {.attempt = checkpoint->attempt};
    int error = coord_store_put_file(store, user, &checkpoint->blob, path, content);
    if (error < 0)
        return error;
    coord_store_get_checkpoint(store, &before);
    SQL_RUN(store->sql, "INSERT OR REPLACE INTO checkpoint VALUES (?, ?, ?, ?, ?, ?)", SQL_INT(job),
            SQL_INT(task), SQL_INT(user), SQL_BLOB(hash), SQL_INT(checkpoint->blob.size),
            SQL_REAL(checkpoint->saved_s));
    if (before.has_checkpoint)
        coord_store_drop_file(store, user, before.checkpoint.hash);
    return 0;
}

void coord_store_get_checkpoint(struct coord_store *store, msg_Task *task)
{
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql, "SELECT hash, size, saved_s FROM checkpoint WHERE job = ? AND task = ?",
                  SQL_INT(task->attempt.job), SQL_INT(task->attempt.task));

    task->has_checkpoint = base_sql_row(row);
    if (!task->has_checkpoint)
        return;
    memcpy(task->checkpoint.hash, base_sql_bytes(row, 0).data, WIRE_HASH_BYTES);
    task->checkpoint.size = base_sql_uint(row, 1);
    task->saved_s = (float)sqlite3_column_double(row, 2);
}

void coord_store_sweep_checkpoints(struct coord_store *store, uint64_t job)
{
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql,
                  "DELETE FROM checkpoint WHERE job = ?1 AND ("
                  "(SELECT finished_unix_s NOTNULL FROM job WHERE id = ?1) OR EXISTS "
                  "(SELECT 1 FROM result WHERE job = ?1 AND task = checkpoint.task)) "
                  "RETURNING user, hash",
                  SQL_INT(job));

    while (base_sql_row(row))
        coord_store_drop_file(store, base_sql_uint(row, 0), base_sql_bytes(row, 1).data);
}
