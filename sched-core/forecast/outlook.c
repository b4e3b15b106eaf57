#include "sched-core/forecast/outlook.h"

bool sc_outlook_run(const struct sc_step *steps, int32_t n_steps, float index, float cost_s,
                    struct sc_run *out_run)
{
    for (int32_t i = 0; i < n_steps; i++) {
        float work_s = index * (1 - steps[i].load) * SC_SLOT_S;
        if (work_s > 0 && cost_s <= work_s) {
            float part = cost_s / work_s, p_up_before = i ? steps[i - 1].p_up : steps[0].p_up > 0 ? 1 : 0;
            *out_run = (struct sc_run){((float)i + part) * SC_SLOT_S,
                                       1 - (p_up_before + part * (steps[i].p_up - p_up_before))};
            return true;
        }
        cost_s -= work_s;
    }
    return false;
}
