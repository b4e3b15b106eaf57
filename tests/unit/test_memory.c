#include "sched-core/memory.h"
#include "tests/unit/suite.h"

#define MS INT64_C(1000000)

/* On a machine of 20 GiB, whose reserve is 2. */
static struct sc_memory_action step(struct sc_memory *memory, int64_t now_ms, double available_gib,
                                    double guest_gib, int64_t stall_ms)
{
    return sc_memory_step(memory,
                          (struct sc_memory_sample){now_ms * MS, 20 * GIB, (uint64_t)(available_gib * GIB),
                                                    (uint64_t)(guest_gib * GIB), stall_ms * MS});
}

static void guests_get_what_the_owner_leaves_less_a_reserve(void **state)
{
    struct sc_memory_action action = step(&(struct sc_memory){0}, 1000, 5, 3, 0);

    assert_int_equal(action.ceiling_bytes, 6 * GIB);
    assert_true(!action.evict && !action.reclaim_bytes);
}

static void a_shortage_is_met_by_reclaiming_and_then_by_evicting(void **state)
{
    struct sc_memory memory = {0};
    struct sc_memory_action first = step(&memory, 1000, 1.5, 8, 0);

    assert_true(first.reclaim_bytes > 0 && !first.evict);
    assert_false(step(&memory, 2000, 1.5, 8, 0).evict);
    assert_true(step(&memory, 3000, 1.5, 8, 0).evict);
}

static void reclaiming_that_helps_spares_the_guests(void **state)
{
    struct sc_memory memory = {0};

    step(&memory, 1000, 1.5, 8, 0);
    step(&memory, 2000, 5.5, 4, 0);
    assert_false(step(&memory, 4000, 1.5, 4, 0).evict);
}

static void a_deep_shortage_evicts_at_once(void **state)
{
    assert_true(step(&(struct sc_memory){0}, 1000, 0.5, 8, 0).evict);
}

static void the_owners_stalls_count_only_against_guests_that_hold_much(void **state)
{
    for (int holds_much = 0; holds_much < 2; holds_much++) {
        struct sc_memory memory = {0};
        bool evicted = false;
        for (int64_t ms = 1000; ms < 5000; ms += 100)
            evicted |= step(&memory, ms, 6, holds_much ? 8 : 0.1, ms / 5).evict;
        assert_int_equal(evicted, holds_much);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(guests_get_what_the_owner_leaves_less_a_reserve),
        cmocka_unit_test(a_shortage_is_met_by_reclaiming_and_then_by_evicting),
        cmocka_unit_test(reclaiming_that_helps_spares_the_guests),
        cmocka_unit_test(a_deep_shortage_evicts_at_once),
        cmocka_unit_test(the_owners_stalls_count_only_against_guests_that_hold_much),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
