#include "base/hours.h"

#include <errno.h>

#include "base/log.h"

#define DAY_MINUTES (24 * 60)
#define CLOCK "(\\d\\d?)(?:[:.]([0-5]\\d))?"
#define SPAN "^\\s*(?:([a-z]+)(?:\\s*-\\s*([a-z]+))?)?\\s*(?:" CLOCK "\\s*-\\s*" CLOCK ")?\\s*$"

enum group {
    FIRST_DAY = 1,
    LAST_DAY,
    FROM_HOUR,
    FROM_MINUTE,
    TO_HOUR,
    TO_MINUTE
};

/* Returns `absent` for no name, and -1 for a wrong one. */
static int day_in(const GMatchInfo *match, enum group group, int absent)
{
    static const char *const days[] = {"sunday",   "monday", "tuesday", "wednesday",
                                       "thursday", "friday", "saturday"};
    g_autofree char *name = g_match_info_fetch(match, group);

    if (!name || !*name)
        return absent;
    for (int day = 0; day < 7; day++)
        if (strlen(name) >= 3 && g_str_has_prefix(days[day], name))
            return day;
    return -1;
}

static int minute_in(const GMatchInfo *match, enum group hour_group, int absent)
{
    g_autofree char *hour = g_match_info_fetch(match, hour_group),
                    *minute = g_match_info_fetch(match, hour_group + 1);

    if (!hour || !*hour)
        return absent;
    return (int)(60 * g_ascii_strtoll(hour, NULL, 10) + g_ascii_strtoll(minute ? minute : "", NULL, 10));
}

static bool add_span(const GRegex *pattern, const char *text, struct base_hours *hours)
{
    g_autoptr(GMatchInfo) match = NULL;

    if (!g_regex_match(pattern, text, 0, &match) || g_match_info_get_match_count(match) < 2)
        return false;

    int first = day_in(match, FIRST_DAY, 7), last = day_in(match, LAST_DAY, first == 7 ? 6 : first);
    int from = minute_in(match, FROM_HOUR, 0), to = minute_in(match, TO_HOUR, DAY_MINUTES);
    if (first < 0 || last < 0 || from >= DAY_MINUTES || to > DAY_MINUTES || from == to)
        return false;

    int length = to > from ? to - from : to + DAY_MINUTES - from;
    for (int n = 0; n <= (last - first % 7 + 7) % 7; n++) {
        for (int i = 0; i < length; i++) {
            int minute = ((first + n) * DAY_MINUTES + from + i) % BASE_WEEK_MINUTES;
            hours->minutes[minute / 8] |= (uint8_t)(1 << minute % 8);
        }
    }
    return true;
}

bool base_hours_parse(const char *text, struct base_hours *out_hours)
{
    g_autoptr(GRegex) pattern = g_regex_new(SPAN, G_REGEX_RAW, 0, NULL);
    g_autofree char *lower = g_ascii_strdown(text, -1);
    g_auto(GStrv) spans = g_strsplit(lower, ",", -1);
    struct base_hours hours = {{0}};

    for (char **span = spans; *span; span++)
        if (!add_span(pattern, *span, &hours))
            return false;
    *out_hours = hours;
    return *spans != NULL;
}

int base_hours_take(const char *option, const char *text, struct base_hours *out_hours, char **out_why)
{
    if (strlen(text) <= BASE_HOURS_MAX_LENGTH && base_hours_parse(text, out_hours))
        return 0;
    return base_fail(out_why, -EINVAL,
                     "%s takes hours such as \"19:00-07:00\" or \"mon-fri 9-17, sat\", not \"%s\".", option,
                     text);
}

struct base_hours base_hours_or_die(const char *option, const char *text)
{
    g_autofree char *why = NULL;
    struct base_hours hours = {0};

    if (base_hours_take(option, text, &hours, &why) < 0)
        base_die(BASE_EXIT_USAGE, "%s", why);
    return hours;
}

bool base_hours_hold(const struct base_hours *hours, time_t moment)
{
    struct tm local;

    tzset();
    localtime_r(&moment, &local);
    int minute = local.tm_wday * DAY_MINUTES + local.tm_hour * 60 + local.tm_min;
    return hours->minutes[minute / 8] >> minute % 8 & 1;
}
