/* A job's tasks in order, each with its values and its result, a page at a time. */
#include "coordinator/store/store.h"

/* A page holds up other commits for some milliseconds. */
#define PAGE_MAX_ROWS 4096
#define PAGE_MAX_BYTES MIB

void coord_store_get_rows(struct coord_store *store, uint64_t job, msg_Rows *rows, GString *out_list)
{
    g_autoptr(GString) storage = g_string_new(NULL);
    g_autoptr(GString) payloads = g_string_new(NULL);
    msg_JobStatus status;

    coord_store_get_status(store, job, COORD_COMMAND, storage, &status);
    bool is_opaque = status.spec.kind == msg_TASK_OPAQUE;
    rows->next = MAX(rows->next, is_opaque ? status.cursor : 0);
    rows->end = MIN(rows->end, status.tasks);
    if (rows->next >= rows->end)
        return;
    coord_store_get_payloads(store, job, status.spec.axes, rows->next,
                             MIN(rows->end, rows->next + PAGE_MAX_ROWS), payloads);

    AUTO_RESET sqlite3_stmt *finished =
        SQL_QUERY(store->sql, "SELECT task, result FROM result WHERE job = ? AND task >= ? ORDER BY task",
                  SQL_INT(job), SQL_INT(rows->next));
    bool has_finished = base_sql_row(finished);
    struct bytes tasks = bytes_of(payloads);

    for (msg_Task task; out_list->len < PAGE_MAX_BYTES && WIRE_LIST_NEXT(&tasks, Task, &task); rows->next++) {
        msg_Row row = {rows->next, bytes_at(task.payload.data, is_opaque ? 0 : task.payload.size)};
        bool is_finished = has_finished && base_sql_uint(finished, 0) == row.task;
        row.has_result = is_finished && WIRE_DECODE(base_sql_bytes(finished, 1), Result, &row.result);
        row.result.payload.size = 0;
        if (!rows->with_output)
            row.result.output.size = 0;
        WIRE_LIST_ADD(out_list, Row, &row);
        if (is_finished)
            has_finished = base_sql_row(finished);
    }
}
