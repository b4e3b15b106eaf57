/* The outages of a machine that has no owner. The forecaster starts from a desktop's habits, which such a
 * machine lacks. */
#pragma once

#include "sched-core/forecast/outlook.h"

/* Replaces the forecaster's p_off and p_up, unless the history has enough outages and weeks for it to have
 * learned when they come. Until then they come at any time, as often as they have so far. */
void agent_unowned_outages(const struct sc_history *history, int32_t n_steps, struct sc_step *steps);
