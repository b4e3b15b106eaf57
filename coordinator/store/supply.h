/* The cores that owners left to the pool in each hour, beside what had been forecast for it. Hours count from
 * 1970. */
#pragma once

#include "coordinator/store/store.h"

#define COORD_SUPPLY_HOURS (14 * 24)
/* From within one hour, the first that lies wholly an hour ahead, and a day ahead. */
#define COORD_HOUR_AHEAD 2
#define COORD_DAY_AHEAD 25

/* NAN is unknown. */
struct coord_supply {
    double free_cores, hour_ahead_cores, day_ahead_cores;
};

/* Notes the cores that are free now, and those that are expected COORD_HOUR_AHEAD and COORD_DAY_AHEAD hours
 * on. */
void coord_store_note_supply(struct coord_store *store, int64_t hour, struct coord_supply sample);

/* For the hours up to and with `last_hour`: the mean of what was free, and what had been said of that hour.
 */
void coord_store_get_supply(struct coord_store *store, int64_t last_hour,
                            struct coord_supply out_hours[COORD_SUPPLY_HOURS]);
