#include "sched-core/forecast/filter.h"

#define SMOOTHING 0.96F

float sc_filter_step(struct sc_filter *filter, float load)
{
    if (filter->count == 0)
        filter->smoothed = load;
    filter->count += filter->count < SC_FILTER_WINDOW_S;
    filter->sum += sc_value_of(load) - filter->window[filter->next];
    filter->window[filter->next] = sc_value_of(load);
    filter->next = (filter->next + 1) % SC_FILTER_WINDOW_S;

    float mean = (float)filter->sum / SC_FULL / (float)filter->count;
    filter->smoothed = SMOOTHING * filter->smoothed + (1 - SMOOTHING) * mean;
    return filter->smoothed;
}
