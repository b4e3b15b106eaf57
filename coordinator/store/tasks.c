/* Axes and inputs go in; tasks are made from them when the planner's window has room. */
#include <errno.h>

#include "coordinator/store/store.h"

#define WINDOW_MAX_BYTES MIB
/* Finished tasks passed over in one call, which bounds its time after a restart. */
#define MAX_SKIPPED 100000

/* Reads one axis, a page at a time. */
struct axis {
    uint32_t number;
    uint64_t size;
    bool has_inputs;
    GString *page;
    uint64_t first, count; /* of the page's items */
    struct bytes page_items, page_traits;
    uint64_t next; /* the index of the head of `items` and `traits` */
    struct bytes items, traits;
    struct bytes item, trait; /* of index next - 1 */
};

struct maker {
    struct coord_store *store;
    uint64_t job;
    uint32_t n_axes;
    struct axis axes[WIRE_MAX_AXES];
    bool has_task_inputs, has_checkpoints;
    GString *payload, *inputs;
};

void coord_store_add_values(struct coord_store *store, uint64_t job, const msg_Values *values, uint64_t first,
                            uint64_t count)
{
    SQL_RUN(store->sql, "INSERT INTO axis_page VALUES (?, ?, ?, ?, ?, ?)", SQL_INT(job),
            SQL_INT(values->axis), SQL_INT(first), SQL_INT(count), SQL_BLOB(values->items),
            SQL_BLOB(values->traits));
}

void coord_store_add_inputs(struct coord_store *store, uint64_t job, struct bytes inputs)
{
    msg_Input input;
    msg_Blob last = {0};

    for (struct bytes item; wire_list_next(&inputs, &item) && WIRE_DECODE(item, Input, &input);) {
        SQL_RUN(store->sql, "INSERT INTO input VALUES (?, ?, ?, ?)", SQL_INT(job), SQL_INT(input.axis),
                SQL_INT(input.key), SQL_BLOB(item));
        if (input.source.size)
            continue;
        /* Neighbours often share a pack. */
        if (input.has_blob && memcmp(input.blob.hash, last.hash, WIRE_HASH_BYTES) != 0)
            coord_store_use_file(store, job, &input.blob);
        last = input.blob;
    }
}

static int append_inputs(struct coord_store *store, uint64_t job, uint32_t axis, uint64_t key,
                         GString *out_list)
{
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql, "SELECT input FROM input WHERE job = ? AND axis = ? AND key = ? ORDER BY rowid",
                  SQL_INT(job), SQL_INT(axis), SQL_INT(key));

    while (out_list->len <= WIRE_INPUT_LIST_MAX_BYTES && base_sql_row(row))
        wire_list_add(out_list, base_sql_bytes(row, 0));
    return out_list->len > WIRE_INPUT_LIST_MAX_BYTES ? -E2BIG : 0;
}

int coord_store_get_job_inputs(struct coord_store *store, uint64_t job, GString *out_list)
{
    return append_inputs(store, job, WIRE_AXIS_JOB, 0, out_list);
}

static bool has_inputs(const struct maker *maker, uint32_t axis)
{
    return SQL_NUMBER(maker->store->sql, "SELECT 1 FROM input WHERE job = ? AND axis = ?",
                      SQL_INT(maker->job), SQL_INT(axis));
}

static void maker_init(struct maker *maker, struct coord_store *store, uint64_t job, uint32_t n_axes)
{
    *maker = (struct maker){store, job, n_axes, .payload = g_string_new(NULL), .inputs = g_string_new(NULL)};
    maker->has_task_inputs = has_inputs(maker, WIRE_AXIS_TASK);
    maker->has_checkpoints = SQL_NUMBER(store->sql, "SELECT 1 FROM checkpoint WHERE job = ?", SQL_INT(job));
    for (uint32_t number = 1; number <= n_axes; number++) {
        uint64_t size = SQL_NUMBER(
            store->sql, "SELECT first + count FROM axis_page WHERE job = ? AND axis = ? ORDER BY first DESC",
            SQL_INT(job), SQL_INT(number));
        maker->axes[number - 1] =
            (struct axis){number, MAX(size, 1), has_inputs(maker, number), g_string_new(NULL)};
    }
}

static void maker_fini(struct maker *maker)
{
    for (uint32_t i = 0; i < maker->n_axes; i++)
        buffer_free(maker->axes[i].page);
    buffer_free(maker->payload);
    buffer_free(maker->inputs);
}

static void load_page(const struct maker *maker, struct axis *axis, uint64_t index)
{
    AUTO_RESET sqlite3_stmt *row = SQL_QUERY(maker->store->sql,
                                             "SELECT first, count, items, traits FROM axis_page "
                                             "WHERE job = ? AND axis = ? AND first <= ? ORDER BY first DESC",
                                             SQL_INT(maker->job), SQL_INT(axis->number), SQL_INT(index));
    base_sql_row(row);
    axis->first = base_sql_uint(row, 0);
    axis->count = base_sql_uint(row, 1);
    bytes_append(g_string_truncate(axis->page, 0), base_sql_bytes(row, 2));
    size_t items_size = axis->page->len;
    bytes_append(axis->page, base_sql_bytes(row, 3));
    axis->page_items = bytes_at(axis->page->str, items_size);
    axis->page_traits = bytes_after(bytes_of(axis->page), items_size);
    axis->next = UINT64_MAX;
}

/* Tasks come in order, so an axis nearly always stays where it is or moves on by one. */
static void seek(const struct maker *maker, struct axis *axis, uint64_t index)
{
    if (index < axis->first || index >= axis->first + axis->count)
        load_page(maker, axis, index);
    if (index + 1 < axis->next) {
        axis->next = axis->first;
        axis->items = axis->page_items;
        axis->traits = axis->page_traits;
        axis->trait.size = 0;
    }
    for (; axis->next <= index; axis->next++) {
        wire_list_next(&axis->items, &axis->item);
        wire_list_next(&axis->traits, &axis->trait);
    }
}

static int make_task(struct maker *maker, uint64_t number, GString *out_list)
{
    msg_Task task = {.has_attempt = true, .attempt = {maker->job, number}};
    uint64_t rest = number;
    int error = 0;

    g_string_truncate(maker->payload, 0);
    g_string_truncate(maker->inputs, 0);
    /* The last axis turns fastest, so the first can grow without renumbering any task. */
    for (uint32_t i = maker->n_axes; i-- > 0; rest /= maker->axes[i].size)
        seek(maker, &maker->axes[i], rest % maker->axes[i].size);

    for (const struct axis *axis = maker->axes; axis < maker->axes + maker->n_axes && !error; axis++) {
        bytes_append(maker->payload, axis->item);
        if (axis->trait.size)
            task.has_traits = WIRE_DECODE(axis->trait, Traits, &task.traits);
        if (axis->has_inputs)
            error = append_inputs(maker->store, maker->job, axis->number, axis->next - 1, maker->inputs);
    }
    if (maker->has_task_inputs && !error)
        error = append_inputs(maker->store, maker->job, WIRE_AXIS_TASK, number, maker->inputs);
    if (maker->has_checkpoints)
        coord_store_get_checkpoint(maker->store, &task);
    task.payload = bytes_of(maker->payload);
    task.inputs = bytes_of(maker->inputs);
    WIRE_LIST_ADD(out_list, Task, &task);
    return error;
}

int coord_store_get_tasks(struct coord_store *store, uint64_t job, uint32_t axes, uint64_t *next,
                          uint64_t end, uint32_t max_count, GString *out_list)
{
    uint64_t first_kept = coord_store_first_kept(store, job);
    *next = MAX(*next, first_kept);

    AUTO_RESET sqlite3_stmt *finished =
        SQL_QUERY(store->sql, "SELECT task FROM result WHERE job = ? AND task >= ? ORDER BY task",
                  SQL_INT(job), SQL_INT(*next));
    bool has_finished = base_sql_row(finished);
    size_t max_size = out_list->len + WINDOW_MAX_BYTES;
    struct maker maker;
    int error = 0;

    maker_init(&maker, store, job, axes);
    end = MIN(end, *next + max_count + MAX_SKIPPED);
    for (; *next < end && max_count && out_list->len < max_size && !error; (*next)++) {
        if (has_finished && base_sql_uint(finished, 0) == *next) {
            has_finished = base_sql_row(finished);
        } else {
            error = make_task(&maker, *next, out_list);
            max_count--;
        }
    }
    maker_fini(&maker);
    return error;
}

void coord_store_get_payloads(struct coord_store *store, uint64_t job, uint32_t axes, uint64_t first,
                              uint64_t end, GString *out_list)
{
    struct maker maker;

    maker_init(&maker, store, job, axes);
    maker.has_task_inputs = maker.has_checkpoints = false;
    for (uint32_t i = 0; i < axes; i++)
        maker.axes[i].has_inputs = false;
    for (uint64_t number = first; number < end && out_list->len < WINDOW_MAX_BYTES; number++)
        make_task(&maker, number, out_list);
    maker_fini(&maker);
}
