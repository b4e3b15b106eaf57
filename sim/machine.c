#include <math.h>

#include "sim/sim.h"

#define REBOOT_S 600

guint sim_machine_seek(const struct sim_machine *machine, double time_s)
{
    guint low = 0, high = machine->changes->len;

    while (low < high) {
        guint middle = (low + high) / 2;
        if (sim_change_at(machine, middle)->time_s <= time_s)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

double sim_machine_work_s(const struct sim_machine *machine, double from_s, double *until_s, double most_s,
                          bool in_one_go)
{
    double work_s = 0;

    for (guint i = MAX(sim_machine_seek(machine, from_s), 1); i < machine->changes->len; i++) {
        const struct sim_change *change = sim_change_at(machine, i - 1);
        double start_s = fmax(change->time_s, from_s),
               end_s = fmin(sim_change_at(machine, i)->time_s, *until_s);
        double rate = change->load == SIM_OFF ? 0 : machine->index * (1.0 - change->load);
        if (start_s >= *until_s)
            break;
        if (rate > 0 && work_s + rate * (end_s - start_s) >= most_s) {
            *until_s = start_s + (most_s - work_s) / rate;
            return most_s;
        }
        work_s = change->load == SIM_OFF && in_one_go ? 0 : work_s + rate * (end_s - start_s);
    }
    return work_s;
}

void sim_machine_change(struct sim_machine *machine, double time_s, float load)
{
    guint count = machine->changes->len;

    if (load != (count ? sim_change_at(machine, count - 1)->load : SIM_OFF))
        g_array_append_vals(machine->changes, &(struct sim_change){time_s, load}, 1);
}

static void mark_outage(struct sim_machine *machine, double time_s)
{
    int64_t slot = (int64_t)floor((time_s + machine->offset_s) / SC_SLOT_S) - machine->first_slot;

    if (slot >= 0 && slot < machine->slots->len)
        machine->slots->data[slot] = SC_OFF;
}

void sim_machine_add_failures(struct sim_machine *machine, double from_s, double mean_s, GRand *random)
{
    g_autoptr(GArray) changes = machine->changes;
    double fail_s = from_s - mean_s * log(1 - g_rand_double(random));
    float load = SIM_OFF;

    machine->changes = g_array_new(FALSE, FALSE, sizeof(struct sim_change));
    for (guint i = 0; i < changes->len;) {
        const struct sim_change *change = &g_array_index(changes, struct sim_change, i);
        if (change->time_s < fail_s) {
            sim_machine_change(machine, change->time_s, load = change->load);
            i++;
            continue;
        }
        sim_machine_change(machine, fail_s, SIM_OFF);
        mark_outage(machine, fail_s);
        for (; i < changes->len && g_array_index(changes, struct sim_change, i).time_s <= fail_s + REBOOT_S;
             i++)
            load = g_array_index(changes, struct sim_change, i).load;
        sim_machine_change(machine, fail_s + REBOOT_S, load);
        fail_s += REBOOT_S - mean_s * log(1 - g_rand_double(random));
    }
}

void sim_world_fini(struct sim_world *world)
{
    for (guint i = 0; i < world->machines->len; i++) {
        const struct sim_machine *machine = sim_machine_at(world, i);
        g_free(machine->name);
        g_array_unref(machine->changes);
        g_byte_array_unref(machine->slots);
    }
    g_array_unref(world->machines);
    g_array_unref(world->tasks);
}
