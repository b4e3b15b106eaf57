/* An agent's forecast, boiled down to the hours of a week. An agent that is off sends none, so each hour
 * stands for the same one in every week to come. */
#pragma once

#include "wire/format/message.h"

#define COORD_HOUR_S 3600
#define COORD_WEEK_HOURS 168

/* Zero it to start. */
struct coord_week {
    bool is_known;
    float free_shares[COORD_WEEK_HOURS]; /* of its cores, by the hours since 1970 */
    /* Its own mean squared errors over recent weeks, of the free share and of staying up; 0 until it has
     * some. */
    float free_error, up_error;
};

/* The forecast must have a whole week of steps. */
void coord_week_take(struct coord_week *week, const msg_Forecast *forecast, double now_unix_s);

static inline int64_t coord_hour_of(double unix_s)
{
    return (int64_t)(unix_s / COORD_HOUR_S);
}

static inline float coord_week_free_share(const struct coord_week *week, int64_t hour)
{
    return week->free_shares[hour % COORD_WEEK_HOURS];
}
