#include "coordinator/queue/queue.h"
#include "coordinator/store/quotas.h"
#include "tests/unit/suite.h"

/* A store is never closed, so these stay within reach of the leak checker. */
static struct coord_store stores[2];
static struct coord_member user;

static void open_with_jobs(struct coord_store *store, const char *folder, uint64_t n_jobs)
{
    char *why = NULL;

    assert_int_equal(coord_store_open(store, folder, &why), 0);
    coord_store_begin(store);
    coord_store_admit_local(store, &(msg_Hello){.role = msg_ROLE_USER}, &user);
    for (uint64_t job = 1; job <= n_jobs; job++)
        coord_store_add_job(store, job, user.user, &(msg_JobSpec){.words = bytes_of_text("\4true")});
}

static uint64_t stored_bytes(struct coord_store *store)
{
    return SQL_NUMBER(store->sql, "SELECT stored_bytes FROM user");
}

static void use_counts_all_that_is_kept_and_returns_to_nothing(void **state)
{
    struct coord_store *store = &stores[0];
    static const uint8_t zeros[1000];
    struct bytes content = bytes_at(zeros, sizeof zeros);
    g_autoptr(GString) results = g_string_new(NULL);

    open_with_jobs(store, *state, 1);
    coord_store_add_values(store, 1, &(msg_Values){1, content}, 0, 2);
    coord_store_add_file(store, 1, &(msg_Blob){{1}, 1000}, NULL, content);
    coord_store_grow_job(store, 1, 2, true);
    for (uint8_t save = 2; save < 5; save++)
        coord_store_set_checkpoint(store, &(msg_Checkpoint){true, {1, 1}, true, {{save}, 1000}, save}, NULL,
                                   content);
    WIRE_LIST_ADD(results, Result, (&(msg_Result){true, {1, 0}, .output = content}));
    coord_store_add_results(store, 1, bytes_of(results));
    assert_in_range(stored_bytes(store), 4000, 4500);

    coord_store_set_quota(store, user.name, 1);
    coord_store_set_delivered(store, 1, 1, false);
    while (coord_store_make_room(store, user.user, 0) == COORD_ROOM_COMING)
        ;
    assert_in_range(stored_bytes(store), 3000, 3500);

    coord_store_cancel_job(store, 1);
    while (coord_store_expire(store, -1))
        ;
    assert_int_equal(stored_bytes(store), 0);
}

static void submissions_at_once_share_the_room_and_count_a_common_file_once(void **state)
{
    struct coord_store *store = &stores[1];
    g_autofree char *why = NULL;

    open_with_jobs(store, *state, 3);
    coord_store_set_quota(store, user.name, 3 * MIB);
    for (uint64_t job = 1; job <= 3; job++)
        coord_store_use_file(store, job, &(msg_Blob){{job == 3}, 2 * MIB});
    assert_int_equal(coord_store_open_intake(store, 1, 0, &why), COORD_ROOM_ENOUGH);
    assert_int_equal(coord_store_open_intake(store, 2, 0, &why), COORD_ROOM_ENOUGH);
    assert_int_not_equal(coord_store_open_intake(store, 3, 0, &why), COORD_ROOM_ENOUGH);
    coord_store_abandon_job(store, 1);
    coord_store_abandon_job(store, 2);
    g_clear_pointer(&why, g_free);
    assert_int_equal(coord_store_open_intake(store, 3, 0, &why), COORD_ROOM_ENOUGH);
}

static uint64_t cargo_key(uint8_t first_byte, uint32_t owner)
{
    g_autoptr(GString) inputs = g_string_new(NULL);

    WIRE_LIST_ADD(inputs, Input, (&(msg_Input){.has_blob = true, .blob = {{first_byte}, MIB}}));
    return coord_cargo_of(bytes_of(inputs), owner).keys[0];
}

static void no_file_of_one_user_passes_for_anothers_in_plans(void **state)
{
    assert_int_equal(cargo_key(7, 1), cargo_key(7, 1));
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++)
        assert_int_not_equal(cargo_key((uint8_t)byte, 2), cargo_key(7, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(use_counts_all_that_is_kept_and_returns_to_nothing),
        TEST_IN_FOLDER(submissions_at_once_share_the_room_and_count_a_common_file_once),
        cmocka_unit_test(no_file_of_one_user_passes_for_anothers_in_plans),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
