#include "agentd/outlook/unowned.h"

#include <glib.h>

#define LEARNED_SLOTS (2 * SC_WEEK_SLOTS)
/* Assumed to have passed without an outage, so that a reboot on the first day does not predict daily ones. */
#define CREDIT_SLOTS SC_WEEK_SLOTS

void agent_unowned_outages(const struct sc_history *history, int32_t n_steps, struct sc_step *steps)
{
    int32_t n_on = 0, n_off = 0, n_outages = 0;

    for (int32_t back = 1; back <= history->count; back++) {
        uint8_t value = sc_history_back(history, back);
        n_on += value <= SC_FULL;
        n_off += value == SC_OFF;
        n_outages += value == SC_OFF && sc_history_back(history, back + 1) != SC_OFF;
    }
    if (n_outages > 1 && n_on + n_off >= LEARNED_SLOTS)
        return;

    float p_stay = 1 - (float)n_outages / (float)(n_on + n_outages + CREDIT_SLOTS), p_up = 1;
    float off_share = (float)n_off / (float)(n_on + n_off + CREDIT_SLOTS);
    for (int32_t i = 0; i < n_steps; i++) {
        p_up *= p_stay;
        steps[i].p_up = p_up;
        steps[i].p_off = MIN(off_share, 1 - p_up);
    }
}
