/* Hours of the week, as people write them: "19:00-07:00", "mon-fri 9-17, sat", in local time. A range that
 * passes midnight belongs to the day on which it starts. */
#pragma once

#include <time.h>

#include "base/bytes.h"

#define BASE_WEEK_MINUTES (7 * 24 * 60)
#define BASE_HOURS_MAX_LENGTH 255

struct base_hours {
    uint8_t minutes[BASE_WEEK_MINUTES / 8]; /* a bit for each, from Sunday 00:00 */
};

/* False if `text` is not such a list. */
bool base_hours_parse(const char *text, struct base_hours *out_hours);

/* The same, with a message about `option`, with which the second ends the process. */
int base_hours_take(const char *option, const char *text, struct base_hours *out_hours, char **out_why);
struct base_hours base_hours_or_die(const char *option, const char *text);

bool base_hours_hold(const struct base_hours *hours, time_t moment);
