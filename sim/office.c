/* A made-up office. Each owner has habits: when they come and go, how hard they work, and whether they switch
 * off at night. Each day strays from them. None of the figures is measured. */
#include <math.h>

#include "sim/sim.h"

#define DAY_S 86400
#define MONDAY_MORNING_S 1801472400 /* 2027-02-01 09:00 */
#define DAYS_BEFORE 28
#define DAYS_AFTER 56
#define QUIET_LOAD 0.02
#define P_ABSENT 0.08
#define P_NIGHT_JOB 0.08
#define P_CRASH_IN_SLOT 0.001
#define P_MOOD_CHANGE_IN_SLOT 0.2

static const float indices[] = {3.25F, 2.343F, 1.818F, 2.024F, 0.946F};

struct owner {
    double arrive_h, leave_h, load, p_switch_off;
    double night_load; /* as they last left it, or SIM_OFF */
};

static double random_normal(GRand *random)
{
    double radius = sqrt(-2 * log(1 - g_rand_double(random)));
    return radius * cos(2 * G_PI * g_rand_double(random));
}

double sim_random_factor(GRand *random, double sigma)
{
    return exp(sigma * random_normal(random));
}

static bool happens(GRand *random, double chance)
{
    return g_rand_double(random) < chance;
}

static void add_slot(struct sim_machine *machine, float load)
{
    uint8_t value = load == SIM_OFF ? SC_OFF : sc_value_of(load);

    sim_machine_change(machine, (double)((machine->first_slot + machine->slots->len) * SC_SLOT_S), load);
    g_byte_array_append(machine->slots, &value, 1);
}

static void add_day(struct sim_machine *machine, struct owner *owner, bool is_workday, GRand *random)
{
    bool comes = is_workday && !happens(random, P_ABSENT);
    double arrive_h = owner->arrive_h + 0.3 * random_normal(random);
    double leave_h = owner->leave_h + 0.5 * random_normal(random);
    double work_load = owner->load;
    double next_night_load = happens(random, owner->p_switch_off) ? SIM_OFF
                             : happens(random, P_NIGHT_JOB)       ? 0.9
                                                                  : QUIET_LOAD;

    for (int slot = 0; slot < SC_DAY_SLOTS; slot++) {
        double hour = (double)slot / SC_HOUR_SLOTS, load = owner->night_load;
        if (comes && hour >= arrive_h && hour < leave_h) {
            if (happens(random, P_MOOD_CHANGE_IN_SLOT))
                work_load = fmin(owner->load * sim_random_factor(random, 0.3), 1);
            load = (int)hour == 13 ? QUIET_LOAD : work_load;
            owner->night_load = next_night_load;
        }
        add_slot(machine, happens(random, P_CRASH_IN_SLOT) ? SIM_OFF : (float)load);
    }
    if (!comes && owner->night_load != SIM_OFF)
        owner->night_load = QUIET_LOAD;
}

double sim_office_add(struct sim_world *world, uint32_t count, GRand *random)
{
    double start_s = world->start_s > 0 ? world->start_s : MONDAY_MORNING_S;
    int64_t first_day = (int64_t)(start_s / DAY_S) - DAYS_BEFORE;

    for (uint32_t i = 0; i < count; i++) {
        struct sim_machine machine = {g_strdup_printf("synthetic-%u", i + 1),
                                      indices[i % G_N_ELEMENTS(indices)],
                                      g_array_new(FALSE, FALSE, sizeof(struct sim_change)),
                                      g_byte_array_new(), first_day * SC_DAY_SLOTS};
        struct owner owner = {.night_load = QUIET_LOAD};

        owner.arrive_h = g_rand_double_range(random, 7.5, 10.5);
        owner.leave_h = owner.arrive_h + g_rand_double_range(random, 7.5, 9.5);
        owner.load = g_rand_double_range(random, 0.2, 0.9);
        owner.p_switch_off = happens(random, 0.3) ? 0.9 : 0.05;
        /* Day 0 was a Thursday. */
        for (int64_t day = first_day; day < first_day + DAYS_BEFORE + DAYS_AFTER; day++)
            add_day(&machine, &owner, (day + DAYS_BEFORE + 3) % 7 < 5, random);
        add_slot(&machine, SIM_OFF);
        g_array_append_val(world->machines, machine);
    }
    return start_s;
}
