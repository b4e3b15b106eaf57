#include "sim/program.h"

#include <math.h>

/* Ethernet with TCP: what a packet takes on the wire, and what it carries. */
#define PACKET_BITS (1538 * 8)
#define PAYLOAD_BYTES 1460
#define SITE_BITS_PER_S 1e9
#define ROUTING_S 1e-5
/* Between polls that find too few machines. */
#define POLL_EVERY_S 60
/* Machines that a run may poll beyond once an iteration, while it waits and after outages. */
#define SPARE_POLLED 4000000

struct candidate {
    float speed; /* negative if it is off */
    uint32_t machine;
    bool is_held;
};

struct run {
    const struct sim_world *world;
    const struct sim_program *program;
    uint32_t *homes; /* each rank's machine */
    struct candidate *candidates;
    GRand *random;
    double now_s;
    int64_t polls_left;
    struct sim_program_result result;
};

/* ---- The network */

/* The first packet crosses each link and switch in turn, and the others follow at the slowest link's pace. */
static double transfer_s(const struct sim_program *program, bool is_far, double bytes)
{
    double first_s = 2 * PACKET_BITS / SITE_BITS_PER_S + ROUTING_S, slowest = SITE_BITS_PER_S;

    if (is_far) {
        first_s += PACKET_BITS / program->link_bits_per_s + ROUTING_S;
        slowest = fmin(slowest, program->link_bits_per_s);
    }
    return first_s + (ceil(bytes / PAYLOAD_BYTES) - 1) * PACKET_BITS / slowest;
}

static uint32_t site_of(const struct run *run, uint32_t machine)
{
    return machine / run->program->site_machines;
}

/* A rank sends its messages one after another. As in the paper, those of different ranks do not compete. */
static double exchange_s(const struct run *run, enum sim_pattern pattern)
{
    const struct sim_program *program = run->program;
    g_autofree uint32_t *at_site = g_new0(uint32_t, site_of(run, run->world->machines->len) + 1);
    double near_s = transfer_s(program, false, program->message_bytes);
    double far_s = transfer_s(program, true, program->message_bytes), longest_s = 0;
    uint32_t n = program->n_ranks;

    for (uint32_t rank = 0; rank < n; rank++)
        at_site[site_of(run, run->homes[rank])]++;
    for (uint32_t rank = 0; rank < (pattern == SIM_ONE_TO_ALL ? 1 : n); rank++) {
        uint32_t site = site_of(run, run->homes[rank]);
        uint32_t partner = pattern == SIM_PAIRS ? rank ^ 1
                           : pattern == SIM_RANDOM
                               ? (rank + (uint32_t)g_rand_int_range(run->random, 1, (gint32)n)) % n
                               : (rank + 1) % n;
        if (pattern == SIM_ONE_TO_ALL || pattern == SIM_ALL_TO_ALL)
            longest_s = fmax(longest_s, (at_site[site] - 1) * near_s + (n - at_site[site]) * far_s);
        else if (partner < n)
            longest_s = fmax(longest_s, site == site_of(run, run->homes[partner]) ? near_s : far_s);
    }
    return longest_s;
}

/* ---- Reserving */

static int by_merit(const void *a, const void *b)
{
    const struct candidate *first = a, *second = b;

    if (first->speed != second->speed)
        return first->speed > second->speed ? -1 : 1;
    return first->is_held != second->is_held ? second->is_held - first->is_held
                                             : (int)first->machine - (int)second->machine;
}

static int by_machine(const void *a, const void *b)
{
    return (int)((const struct candidate *)a)->machine - (int)((const struct candidate *)b)->machine;
}

/* Waits until enough machines are on, and lists the fastest first. False if that never comes. */
static bool poll_machines(struct run *run, bool holds_some)
{
    while (run->polls_left--) {
        uint32_t n_machines = run->world->machines->len, n_on = 0, n_living = 0;
        for (uint32_t i = 0; i < n_machines; i++) {
            const struct sim_machine *machine = sim_machine_at(run->world, i);
            guint next = sim_machine_seek(machine, run->now_s);
            float load = next ? sim_change_at(machine, next - 1)->load : SIM_OFF;
            run->candidates[i] = (struct candidate){load == SIM_OFF ? -1 : machine->index * (1 - load), i};
            n_on += load != SIM_OFF;
            n_living += next < machine->changes->len;
        }
        if (n_living < run->program->n_ranks)
            return false;
        if (n_on < run->program->n_ranks) {
            run->now_s += POLL_EVERY_S;
            continue;
        }
        for (uint32_t rank = 0; holds_some && rank < run->program->n_ranks; rank++)
            run->candidates[run->homes[rank]].is_held = true;
        qsort(run->candidates, n_machines, sizeof *run->candidates, by_merit);
        qsort(run->candidates, run->program->n_ranks, sizeof *run->candidates, by_machine);
        return true;
    }
    run->result.was_given_up = true;
    return false;
}

/* Ranks whose machines are no longer among the chosen move, all at once, to those that are new. */
static void move_ranks(struct run *run)
{
    const struct candidate *free = run->candidates;
    uint32_t n = run->program->n_ranks;
    double longest_s = 0;

    for (uint32_t *home = run->homes; home < run->homes + n; home++) {
        if (bsearch(&(struct candidate){.machine = *home}, run->candidates, n, sizeof *free, by_machine))
            continue;
        while (free->is_held)
            free++;
        longest_s =
            fmax(longest_s, transfer_s(run->program, site_of(run, *home) != site_of(run, free->machine),
                                       run->program->state_bytes));
        *home = free++->machine;
        run->result.n_moves++;
    }
    run->result.moving_s += longest_s;
    run->now_s += longest_s;
}

/* ---- Computing */

/* When the slowest rank is done. One whose machine goes off starts the iteration again when it is back. */
static double computed_s(const struct run *run)
{
    double end_s = run->now_s;

    for (uint32_t rank = 0; rank < run->program->n_ranks; rank++) {
        double until_s = INFINITY;
        sim_machine_work_s(sim_machine_at(run->world, run->homes[rank]), run->now_s, &until_s,
                           run->program->compute_s, true);
        end_s = fmax(end_s, until_s);
    }
    return end_s;
}

/* When one of the reserved machines is first off, or `until_s`. */
static double first_outage_s(const struct run *run, double until_s)
{
    for (uint32_t rank = 0; rank < run->program->n_ranks; rank++) {
        const struct sim_machine *machine = sim_machine_at(run->world, run->homes[rank]);
        for (guint i = sim_machine_seek(machine, run->now_s) - 1;
             i < machine->changes->len && sim_change_at(machine, i)->time_s < until_s; i++)
            if (sim_change_at(machine, i)->load == SIM_OFF)
                until_s = fmax(sim_change_at(machine, i)->time_s, run->now_s);
    }
    return until_s;
}

/* False if the traces end first. */
static bool compute(struct run *run, enum sim_reservation reservation)
{
    if (reservation == SIM_STATIC)
        return isfinite(run->now_s = computed_s(run));
    while (poll_machines(run, true)) {
        move_ranks(run);
        double end_s = computed_s(run);
        if ((run->now_s = first_outage_s(run, end_s)) == end_s)
            return true;
    }
    return false;
}

struct sim_program_result sim_program_run(const struct sim_world *world, const struct sim_program *program,
                                          enum sim_pattern pattern, enum sim_reservation reservation)
{
    g_autofree uint32_t *homes = g_new0(uint32_t, program->n_ranks);
    g_autofree struct candidate *candidates = g_new0(struct candidate, world->machines->len);
    g_autoptr(GRand) random = g_rand_new_with_seed(world->seed);
    struct run run = {world,
                      program,
                      homes,
                      candidates,
                      random,
                      world->start_s,
                      program->n_iterations + SPARE_POLLED / world->machines->len};

    if (!poll_machines(&run, false))
        return run.result;
    for (uint32_t rank = 0; rank < program->n_ranks; rank++)
        homes[rank] = candidates[rank].machine;
    for (uint32_t i = 0; i < program->n_iterations; i++) {
        if (!compute(&run, reservation))
            return run.result;
        double took_s = exchange_s(&run, pattern);
        run.result.exchanging_s += took_s;
        run.now_s += took_s;
    }
    run.result.is_complete = true;
    run.result.makespan_s = run.now_s - world->start_s;
    return run.result;
}
