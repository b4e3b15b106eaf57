/* Which machines a gang gets, and when. */
#include "map/map.h"
#include "tests/unit/planning.h"

#define GANG 1

static void add_machine(const struct fixture *fixture, uint32_t agent, uint32_t cores, uint32_t site)
{
    struct sc_agent is = machine(cores, cores, 1);

    is.site = site;
    set_agent(fixture, agent, is);
}

static void add_gang(struct fixture *fixture, uint32_t ranks)
{
    set_job(fixture, GANG, (struct sc_job){.user = GANG, .ranks = ranks, .rank_shape = {1}});
    add_tasks(fixture, GANG, 1, 0);
}

/* Seats it as the coordinator would, and returns a bit for each of its machines. */
static uint32_t seat_gang(struct fixture *fixture)
{
    struct sc_action action;
    uint32_t count, agents = 0;

    assert_true(sc_planner_next(fixture->planner, &action));
    assert_int_equal(action.kind, SC_GANG);
    const struct sc_seat *seats = sc_planner_seats(fixture->planner, &count);
    finish(fixture, action.task, 0);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t task = fixture->n_tasks++;
        fixture->tasks[task].job = GANG;
        agents |= fixture->tasks[task].holders = 1U << seats[i].agent;
        tell(fixture, (struct sc_event){SC_TASK_READY, .job = GANG, .task = task,
                                        .task_is = {i, .shape = {seats[i].ranks}}});
        tell(fixture, (struct sc_event){SC_TASK_HELD, seats[i].agent, .task = task});
    }
    return agents;
}

static uint32_t count_evicted(const struct fixture *fixture)
{
    uint32_t count = 0;

    for (uint32_t task = 0; task < fixture->n_tasks; task++)
        count += fixture->tasks[task].evicted != 0;
    return count;
}

static void it_takes_machines_that_should_stay_free(void **state)
{
    for (uint32_t agent = 0; agent < 4; agent++)
        add_machine(*state, agent, 4, 0);
    forecast(*state, 0, 0.9F, 0, 8, false);
    forecast(*state, 2, 0, 1, 8, true);
    tell(*state, (struct sc_event){SC_TIME, .now_s = HOUR / 2.0});
    add_gang(*state, 8);
    assert_int_equal(seat_gang(*state), 1 << 1 | 1 << 3);
}

static void it_keeps_to_one_site_that_has_room(void **state)
{
    add_machine(*state, 0, 6, 7);
    for (uint32_t agent = 1; agent < 5; agent++)
        add_machine(*state, agent, 2, 9);
    add_gang(*state, 8);
    assert_int_equal(seat_gang(*state), 0x1e);
}

static void small_tasks_do_not_starve_it(void **state)
{
    struct fixture *fixture = *state;

    add_machine(fixture, 0, 2, 0);
    add_machine(fixture, 1, 2, 0);
    add_tasks(fixture, 0, 100, 0);
    plan(fixture);
    add_gang(fixture, 4);
    for (uint32_t task = 0; task < 3; task++) {
        pass(fixture, 10);
        finish(fixture, task, 60);
    }
    pass(fixture, 10);
    assert_int_equal(sc_planner_standing(fixture->planner, GANG).wait, SC_WAIT_RANKS);
    finish(fixture, 3, 60);
    assert_int_equal(seat_gang(fixture), 3);
    assert_int_equal(sc_planner_standing(fixture->planner, GANG).running, 1);
}

static void it_leaves_a_frozen_machine_once_waiting_has_cost_as_much_as_a_restart(void **state)
{
    struct fixture *fixture = *state;

    add_machine(fixture, 0, 2, 0);
    add_machine(fixture, 1, 2, 0);
    add_gang(fixture, 4);
    seat_gang(fixture);
    add_machine(fixture, 2, 2, 0);
    pass(fixture, 300);
    set_agent(fixture, 1, machine(2, 0, 1));
    pass(fixture, 290);
    assert_int_equal(count_evicted(fixture), 0);
    pass(fixture, 20);
    assert_int_equal(count_evicted(fixture), 1);
}

static void ranks_fill_unequal_machines_exactly(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(9);

    for (int draw = 0; draw < 300; draw++) {
        struct map_machine machines[12];
        struct map_flow flows[200];
        uint32_t count = (uint32_t)g_rand_int_range(random, 1, 13), site = 0;
        int ranks = 0, n_flows = g_rand_int_range(random, 0, 200);
        for (uint32_t i = 0; i < count; i++) {
            machines[i] = (struct map_machine){(uint32_t)g_rand_int_range(random, 1, 20),
                                               site += g_rand_boolean(random)};
            ranks += (int)machines[i].ranks;
        }
        for (int i = 0; i < n_flows; i++)
            flows[i] = (struct map_flow){(uint32_t)g_rand_int_range(random, 0, ranks),
                                         (uint32_t)g_rand_int_range(random, 0, ranks), g_rand_int(random)};

        struct map_graph graph = map_graph_of((uint32_t)ranks, flows, (size_t)n_flows);
        g_autofree uint32_t *places = map_spread(&graph, machines, count);
        for (int rank = 0; rank < ranks; rank++)
            machines[places[rank]].ranks--;
        for (uint32_t i = 0; i < count; i++)
            assert_int_equal(machines[i].ranks, 0);
        map_graph_fini(&graph);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(it_takes_machines_that_should_stay_free),
        CASE(it_keeps_to_one_site_that_has_room),
        CASE(small_tasks_do_not_starve_it),
        CASE(it_leaves_a_frozen_machine_once_waiting_has_cost_as_much_as_a_restart),
        cmocka_unit_test(ranks_fill_unequal_machines_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
