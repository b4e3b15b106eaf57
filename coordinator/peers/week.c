#include "coordinator/peers/week.h"

#include <math.h>

#include "sched-core/forecast/blend.h"

/* An agent sums its errors over the spans, and may send what is no number. */
static float mean_error(float sum)
{
    return fminf(fmaxf(sum / SC_N_SPANS, 0), 1);
}

void coord_week_take(struct coord_week *week, const msg_Forecast *forecast, double now_unix_s)
{
    /* It starts with the next slot, whatever the agent's clock says. */
    int64_t first_slot = (int64_t)(now_unix_s / SC_SLOT_S) + 1;
    const uint8_t *step = forecast->steps.data;

    *week = (struct coord_week){true, .free_error = mean_error(forecast->free_error),
                                .up_error = mean_error(forecast->up_error)};
    for (int64_t slot = first_slot; slot < first_slot + SC_WEEK_SLOTS; slot++, step += 3)
        week->free_shares[slot / SC_HOUR_SLOTS % COORD_WEEK_HOURS] +=
            sc_free_of(step[0]) * sc_free_of(step[1]) / SC_HOUR_SLOTS;
}
