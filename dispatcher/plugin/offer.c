/* The cores that a plugin is offered. The pool knows each machine's benchmark and forecast; how this job's
 * tasks really fare there shows only in their results, and corrects the first. */
#include <math.h>

#include "dispatcher/plugin/plugin.h"

/* Less running time than this says more about noise than about speed. */
#define LEAST_RUN_S 0.005
/* Of the newest round, in a machine's correction. */
#define NEW_WEIGHT 0.5

struct machine {
    double cost_s, run_s; /* of results since the last offer */
    double correction;    /* or 0 */
};

void disp_offer_init(struct disp_offer *offer)
{
    *offer = (struct disp_offer){g_array_new(FALSE, FALSE, sizeof(struct fallow_core)),
                                 g_hash_table_new_full(NULL, NULL, NULL, g_free)};
}

void disp_offer_note_result(struct disp_offer *offer, const msg_Result *result, float cost_s)
{
    struct machine *machine = g_hash_table_lookup(offer->machines, GUINT_TO_POINTER(result->machine));

    if (machine && cost_s > 0) {
        machine->cost_s += cost_s;
        machine->run_s += result->run_s;
    }
}

static const struct machine *learn(struct disp_offer *offer, const msg_Machine *offered)
{
    struct machine *machine = g_hash_table_lookup(offer->machines, GUINT_TO_POINTER(offered->number));

    if (!machine)
        g_hash_table_insert(offer->machines, GUINT_TO_POINTER(offered->number),
                            machine = g_new0(struct machine, 1));
    if (machine->run_s >= LEAST_RUN_S) {
        double seen = machine->cost_s / machine->run_s / offered->index;
        *machine = (struct machine){.correction =
                                        machine->correction > 0
                                            ? pow(seen, NEW_WEIGHT) * pow(machine->correction, 1 - NEW_WEIGHT)
                                            : seen};
    }
    return machine;
}

static int fastest_first(const void *a, const void *b)
{
    double first = ((const struct fallow_core *)a)->speed, second = ((const struct fallow_core *)b)->speed;
    return (first < second) - (first > second);
}

void disp_offer_set(struct disp_offer *offer, struct bytes machines, uint32_t most)
{
    double log_corrections = 0;
    unsigned n_corrected = 0, n_idle = 0;
    msg_Machine offered;

    for (struct bytes rest = machines; WIRE_LIST_NEXT(&rest, Machine, &offered);) {
        double correction = learn(offer, &offered)->correction;
        log_corrections += correction > 0 ? log(correction) : 0;
        n_corrected += correction > 0;
        n_idle += offered.idle_lanes;
    }

    /* A machine that has run nothing yet is taken to be like the others. */
    double usual = exp(log_corrections / MAX(n_corrected, 1));
    g_array_set_size(offer->cores, 0);
    while (WIRE_LIST_NEXT(&machines, Machine, &offered)) {
        double correction = learn(offer, &offered)->correction;
        struct fallow_core core = {offered.number, offered.index * offered.free_share *
                                                       (correction > 0 ? correction : usual)};
        /* In a full pool the tasks wait for their user's turn, on any core. */
        for (uint32_t lane = 0; lane < (n_idle ? offered.idle_lanes : offered.lanes); lane++)
            g_array_append_val(offer->cores, core);
    }
    if (offer->cores->len == 0)
        g_array_append_vals(offer->cores, &(struct fallow_core){FALLOW_ANY_AGENT, 1}, 1);
    g_array_sort(offer->cores, fastest_first);
    g_array_set_size(offer->cores, most ? MIN(most, offer->cores->len) : offer->cores->len);
}
