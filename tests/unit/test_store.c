#include <errno.h>

#include "coordinator/store/store.h"
#include "tests/unit/suite.h"

/* A store is never closed, so every one that a case opens stays within reach of the leak checker. */
static struct coord_store stores[16];
static size_t n_stores;

static struct coord_store *open_store(const char *folder)
{
    struct coord_store *store = &stores[n_stores++];
    char *why = NULL;

    assert_int_equal(coord_store_open(store, folder, &why), 0);
    return store;
}

static void add_job(struct coord_store *store, uint64_t job, msg_JobSpec spec)
{
    struct coord_member user;

    coord_store_admit_local(store, &(msg_Hello){.role = msg_ROLE_USER}, &user);
    coord_store_add_job(store, job, user.user, &spec);
}

/* Each letter is a value. */
static void add_page(struct coord_store *store, uint32_t axis, uint64_t first, const char *letters)
{
    g_autoptr(GString) items = g_string_new(NULL);

    for (const char *letter = letters; *letter; letter++)
        wire_list_add(items, bytes_at(letter, 1));
    coord_store_add_values(store, 1, &(msg_Values){axis, bytes_of(items)}, first, strlen(letters));
}

static void add_result(struct coord_store *store, uint64_t task, uint32_t status)
{
    g_autoptr(GString) list = g_string_new(NULL);

    WIRE_LIST_ADD(list, Result, (&(msg_Result){true, {1, task}, .status = status}));
    coord_store_add_results(store, 1, bytes_of(list));
}

static msg_JobStatus status_of(struct coord_store *store, uint64_t job)
{
    msg_JobStatus status;
    coord_store_get_status(store, job, COORD_COUNTS, NULL, &status);
    return status;
}

static void assert_delivered(struct coord_store *store, uint64_t *cursor, const char *expected)
{
    g_autoptr(GString) list = g_string_new(NULL), tasks = g_string_new(NULL);

    coord_store_get_results(store, 1, cursor, list);
    struct bytes results = bytes_of(list);
    for (msg_Result result; WIRE_LIST_NEXT(&results, Result, &result);)
        g_string_append_printf(tasks, "%lu", result.attempt.task);
    assert_string_equal(tasks->str, expected);
}

static int offer(struct coord_store *store, uint64_t task, uint8_t name, float saved_s)
{
    msg_Checkpoint checkpoint = {true, {1, task}, true, {{name}, 1}, saved_s};
    return coord_store_set_checkpoint(store, &checkpoint, NULL, bytes_at(&name, 1));
}

static bool has_file(struct coord_store *store, uint8_t name)
{
    g_autoptr(GString) content = g_string_new(NULL);
    char *path = NULL;
    bool is_served = coord_store_find_file(store, 1, (uint8_t[WIRE_HASH_BYTES]){name}, &path, content);

    assert_int_equal(is_served, SQL_NUMBER(store->sql, "SELECT count(*) FROM file WHERE content = ?",
                                           SQL_BLOB(bytes_at(&name, 1))));
    return is_served;
}

static void a_task_keeps_its_furthest_checkpoint_until_it_ends(void **state)
{
    struct coord_store *store = open_store(*state);
    msg_Task task = {.attempt = {1, 0}};

    add_job(store, 1, (msg_JobSpec){.axes = 1});
    add_page(store, 1, 0, "ab");
    coord_store_grow_job(store, 1, 2, true);
    assert_int_equal(offer(store, 0, 'a', 10), 0);
    assert_int_equal(offer(store, 0, 'b', 30), 0);
    assert_int_equal(offer(store, 0, 'c', 20), -ESTALE);
    coord_store_get_checkpoint(store, &task);
    assert_true(task.checkpoint.hash[0] == 'b' && task.saved_s == 30);
    assert_true(!has_file(store, 'a') && has_file(store, 'b') && !has_file(store, 'c'));

    add_result(store, 0, 0);
    assert_false(has_file(store, 'b'));
    assert_int_equal(offer(store, 0, 'd', 40), -ESTALE);
}

static void dropping_a_checkpoint_spares_a_file_that_has_another_use(void **state)
{
    struct coord_store *store = open_store(*state);

    add_job(store, 1, (msg_JobSpec){.axes = 1});
    add_page(store, 1, 0, "abc");
    coord_store_grow_job(store, 1, 3, true);
    coord_store_add_file(store, 1, &(msg_Blob){{'i'}, 1}, NULL, bytes_of_text("i"));
    offer(store, 0, 's', 1);
    offer(store, 1, 's', 1);
    offer(store, 2, 'i', 1);
    add_result(store, 0, 0);
    assert_true(has_file(store, 's'));

    coord_store_cancel_job(store, 1);
    assert_true(has_file(store, 'i') && !has_file(store, 's'));
}

static void tasks_are_the_product_of_the_axes_less_the_finished(void **state)
{
    struct coord_store *store = open_store(*state);
    g_autoptr(GString) list = g_string_new(NULL), payloads = g_string_new(NULL);

    add_job(store, 1, (msg_JobSpec){.axes = 2});
    add_page(store, 1, 0, "a");
    add_page(store, 1, 1, "bc");
    add_page(store, 2, 0, "12");
    add_page(store, 2, 2, "3");
    coord_store_grow_job(store, 1, 9, true);
    add_result(store, 4, 0);
    for (uint64_t next = 0; next < 9;)
        assert_int_equal(coord_store_get_tasks(store, 1, 2, &next, 9, 5, list), 0);

    struct bytes tasks = bytes_of(list);
    for (msg_Task task; WIRE_LIST_NEXT(&tasks, Task, &task);)
        bytes_append(payloads, task.payload);
    assert_string_equal(payloads->str, "a1a2a3b1b3c1c2c3");
}

static void only_a_tasks_first_result_counts(void **state)
{
    struct coord_store *store = open_store(*state);
    uint64_t cursor = 0;

    add_job(store, 1, (msg_JobSpec){0});
    coord_store_grow_job(store, 1, 2, true);
    add_result(store, 1, 0);
    add_result(store, 1, 9);
    assert_int_equal(status_of(store, 1).state, msg_JOB_RUNNING);
    add_result(store, 0, 0);
    assert_int_equal(status_of(store, 1).state, msg_JOB_DONE);
    assert_delivered(store, &cursor, "10");
}

static void ordered_delivery_waits_at_a_gap_until_the_job_ends(void **state)
{
    struct coord_store *store = open_store(*state);
    uint64_t cursor = 0;

    add_job(store, 1, (msg_JobSpec){.keep_order = true});
    coord_store_grow_job(store, 1, 4, true);
    add_result(store, 3, 0);
    add_result(store, 1, 0);
    assert_delivered(store, &cursor, "");
    add_result(store, 0, 0);
    assert_delivered(store, &cursor, "01");
    coord_store_cancel_job(store, 1);
    assert_delivered(store, &cursor, "3");
}

static void a_restart_settles_jobs_that_had_a_submitter(void **state)
{
    struct coord_store *store = open_store(*state);

    for (uint64_t job = 1; job <= 3; job++)
        add_job(store, job, (msg_JobSpec){0});
    coord_store_grow_job(store, 2, 5, false);
    coord_store_grow_job(store, 3, 5, true);

    struct coord_store *again = open_store(*state);
    assert_true(again->epoch == store->epoch + 1 && again->pool_id == store->pool_id);
    assert_int_equal(status_of(again, 1).state, msg_JOB_CANCELLED);
    assert_true(status_of(again, 2).cut_short && status_of(again, 2).state == msg_JOB_RUNNING);
    assert_true(!status_of(again, 3).cut_short && status_of(again, 3).state == msg_JOB_RUNNING);
}

static void expiry_spares_what_is_uncollected_or_still_used(void **state)
{
    struct coord_store *store = open_store(*state);
    g_autoptr(GString) content = g_string_new(NULL);
    g_autofree char *path = NULL;
    msg_Blob blob = {{7}, 4};

    write_file("arrived", "data");
    for (uint64_t job = 1; job <= 2; job++) {
        add_job(store, job, (msg_JobSpec){0});
        coord_store_use_file(store, job, &blob);
        coord_store_grow_job(store, job, 0, true);
    }
    assert_int_equal(coord_store_add_file(store, 1, &blob, "arrived", bytes_at(NULL, 0)), 0);

    for (uint64_t job = 1; job <= 2; job++) {
        g_clear_pointer(&path, g_free);
        assert_true(coord_store_find_file(store, 2, blob.hash, &path, content));
        assert_file_holds(path, "data");
        coord_store_set_delivered(store, job, 0, true);
        assert_false(coord_store_expire(store, 3600));
        coord_store_begin(store);
        while (coord_store_expire(store, -1))
            ;
        coord_store_commit(store);
    }
    assert_absent(path);
    assert_int_equal(coord_store_last_job(store), 2);
}

static void a_later_format_is_refused_untouched(void **state)
{
    static const char *const one[] = {"CREATE TABLE t (a)", NULL};
    static const char *const two[] = {"CREATE TABLE t (a)", "INSERT INTO t VALUES (5)", NULL};
    g_autofree char *why = NULL;
    struct base_sql *sql;

    assert_int_equal(base_sql_open("db", one, &sql, &why), 0);
    base_sql_close(sql);
    assert_int_equal(base_sql_open("db", two, &sql, &why), 0);
    assert_int_equal(SQL_NUMBER(sql, "SELECT a FROM t"), 5);
    base_sql_close(sql);
    assert_int_equal(base_sql_open("db", one, &sql, &why), -EPROTO);
}

static void a_user_keeps_only_the_latest_programs(void **state)
{
    struct coord_store *store = open_store(*state);
    g_autoptr(GString) model = g_string_new(NULL);
    struct coord_member user;

    coord_store_admit_local(store, &(msg_Hello){.role = msg_ROLE_USER}, &user);
    coord_store_begin(store);
    for (uint64_t key = 0; key <= COORD_PROGRAMS_PER_USER; key++)
        coord_store_set_program(store, user.user, key, bytes_of_text("model"));
    coord_store_commit(store);
    coord_store_get_program(store, user.user, 0, model);
    coord_store_get_program(store, user.user + 1, 1, model);
    assert_int_equal(model->len, 0);
    coord_store_get_program(store, user.user, 1, model);
    assert_string_equal(model->str, "model");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(a_user_keeps_only_the_latest_programs),
        TEST_IN_FOLDER(a_task_keeps_its_furthest_checkpoint_until_it_ends),
        TEST_IN_FOLDER(dropping_a_checkpoint_spares_a_file_that_has_another_use),
        TEST_IN_FOLDER(tasks_are_the_product_of_the_axes_less_the_finished),
        TEST_IN_FOLDER(only_a_tasks_first_result_counts),
        TEST_IN_FOLDER(ordered_delivery_waits_at_a_gap_until_the_job_ends),
        TEST_IN_FOLDER(a_restart_settles_jobs_that_had_a_submitter),
        TEST_IN_FOLDER(expiry_spares_what_is_uncollected_or_still_used),
        TEST_IN_FOLDER(a_later_format_is_refused_untouched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
