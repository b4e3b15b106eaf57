/* The core time that each user's results took. It outlasts their jobs. */
#pragma once

#include "coordinator/store/store.h"

#define COORD_DAY_S 86400
/* So many days are kept singly; the total is kept for good. */
#define COORD_HARVEST_DAYS 28

struct coord_harvest {
    double core_s;
    uint64_t tasks;
};

struct coord_user_harvest {
    char user[WIRE_NAME_BYTES];
    struct coord_harvest total;
    double days_core_s[COORD_HARVEST_DAYS]; /* in UTC; the last is today */
};

/* Credits the job's user. */
void coord_store_add_harvest(struct coord_store *store, uint64_t job, double now_unix_s,
                             struct coord_harvest harvest);

/* Appends a coord_user_harvest for each user that `who` may see and that has any, by name. */
void coord_store_list_harvests(struct coord_store *store, const struct coord_member *who, double now_unix_s,
                               GArray *out_harvests);
