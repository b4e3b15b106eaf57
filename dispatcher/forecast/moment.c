/* Dates and times, in the spellings of ISO 8601 and of spreadsheets. */
#include <time.h>

#include "dispatcher/forecast/forecast.h"

#define MAX_NUMBERS 6
#define UNIX_MAX_S 1e11
#define N_UNIX_UNITS 4

struct parts {
    int numbers[MAX_NUMBERS], n_digits[MAX_NUMBERS], count;
    int month; /* from a name, or 0 */
    char meridiem;
    bool dotted, dashed;
};

static bool take_word(struct parts *parts, const char *word, size_t length, struct disp_moment *moment)
{
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    g_autofree char *lower = g_ascii_strdown(word, (gssize)length);
    bool is_meridiem = g_strv_contains((const char *[]){"am", "pm", NULL}, lower);
    bool is_utc = g_strv_contains((const char *[]){"z", "utc", "gmt", NULL}, lower);

    for (int month = 0; month < 12 && length >= 3; month++) {
        if (g_str_has_prefix(months[month], lower)) {
            parts->month = month + 1;
            return true;
        }
    }
    if (is_meridiem)
        parts->meridiem = lower[0];
    moment->has_offset |= is_utc;
    if (is_meridiem || is_utc)
        return true;
    lower[MIN(length, 3)] = '\0';
    return g_strv_contains(
        (const char *[]){"t", "st", "nd", "rd", "th", "mon", "tue", "wed", "thu", "fri", "sat", "sun", NULL},
        lower);
}

/* +02, +0200 or +02:00, at the end of the text. */
static bool take_offset(const char *text, struct disp_moment *moment)
{
    size_t n_digits = strspn(text + 1, G_CSET_DIGITS);
    char *end;
    int64_t hours = g_ascii_strtoll(text + 1, &end, 10),
            minutes = *end == ':' ? g_ascii_strtoll(end + 1, &end, 10) : 0;

    if (n_digits == 4) {
        minutes = hours % 100;
        hours /= 100;
    }
    moment->offset_s =
        (int32_t)((*text == '-' ? -60 : 60) * (60 * CLAMP(hours, 0, 24) + CLAMP(minutes, 0, 60)));
    moment->has_offset = true;
    return n_digits && !*end && hours <= 14 && minutes >= 0 && minutes < 60;
}

static bool split(const char *text, struct parts *parts, struct disp_moment *moment)
{
    for (bool has_time = false; *text;) {
        size_t n_digits = strspn(text, G_CSET_DIGITS), n_letters = strspn(text, G_CSET_a_2_z G_CSET_A_2_Z);

        if (has_time && (*text == '+' || *text == '-'))
            return take_offset(text, moment);
        if (n_digits > 4 || (n_digits && parts->count == MAX_NUMBERS) ||
            (n_letters && !take_word(parts, text, n_letters, moment)) ||
            (!n_digits && !n_letters && !strchr(" -/.,:", *text)))
            return false;
        if (n_digits) {
            parts->n_digits[parts->count] = (int)n_digits;
            parts->numbers[parts->count++] = (int)g_ascii_strtoll(text, NULL, 10);
        }
        /* A fraction of a second is dropped. */
        if (has_time && (*text == '.' || *text == ','))
            text += strspn(text + 1, G_CSET_DIGITS);
        parts->dotted |= *text == '.' && parts->count == 1;
        parts->dashed |= *text == '-' && parts->count == 1;
        has_time |= *text == ':' || (*text == 'T' && parts->count == 3);
        text += MAX(n_digits + n_letters, 1);
    }
    return true;
}

/* Returns how many numbers the date took, or 0. */
static int take_date(const struct parts *parts, enum disp_date_order order, struct tm *date)
{
    const int *numbers = parts->numbers;
    bool year_first = parts->n_digits[0] == 4, day_first = parts->dotted || order == DISP_DAY_FIRST;
    int count = parts->month ? 2 : 3, year = numbers[year_first ? 0 : count - 1];

    /* 27-01-04 could start or end with its year. */
    if (parts->count < count || (parts->dashed && !parts->month && !year_first && parts->n_digits[2] != 4))
        return 0;
    if (!parts->month && !year_first && !parts->dotted && !order) {
        if (numbers[0] <= 12 && numbers[1] <= 12 && numbers[0] != numbers[1])
            return 0;
        day_first = numbers[0] > 12;
    }
    date->tm_year = (year < 70 ? year + 2000 : year < 100 ? year + 1900 : year) - 1900;
    date->tm_mon = (parts->month ? parts->month : numbers[year_first || day_first ? 1 : 0]) - 1;
    date->tm_mday = numbers[year_first ? count - 1 : parts->month || day_first ? 0 : 1];
    return g_date_valid_dmy((GDateDay)MIN(date->tm_mday, 99), (GDateMonth)(date->tm_mon + 1),
                            (GDateYear)(date->tm_year + 1900))
               ? count
               : 0;
}

/* Puts the separators into 20270131, 202701311800 or 20270131T180000Z. NULL for any other kind of text. */
static char *spell_out(const char *text)
{
    size_t n_digits = strspn(text, G_CSET_DIGITS);

    if ((n_digits != 8 && n_digits != 12 && n_digits != 14) ||
        (!g_str_has_prefix(text, "19") && !g_str_has_prefix(text, "20")))
        return NULL;

    const char *clock = text + 8 + strspn(text + 8, "T _-");
    GString *spelled = g_string_new(NULL);
    g_string_printf(spelled, "%.4s-%.2s-%.2sT", text, text + 4, text + 6);
    for (; strspn(clock, G_CSET_DIGITS) >= 4; clock += 2)
        g_string_append_c(g_string_append_len(spelled, clock, 2), ':');
    return g_string_free(g_string_append(spelled, clock), FALSE);
}

/* Each finer unit starts where the one before would be thousands of years ahead. */
static bool take_unix_time(double count, struct disp_moment *out_moment)
{
    for (int unit = 1; unit < N_UNIX_UNITS && count >= UNIX_MAX_S; unit++)
        count /= 1000;
    if (!(count >= 0 && count < UNIX_MAX_S))
        return false;
    *out_moment = (struct disp_moment){(int64_t)count, .has_offset = true};
    return true;
}

bool disp_moment_parse(const char *text, enum disp_date_order order, struct disp_moment *out_moment)
{
    /* Most rows of most traces: Unix seconds since 2001. */
    if (strspn(text, G_CSET_DIGITS) == 10 && !text[10])
        return take_unix_time((double)strtoll(text, NULL, 10), out_moment);

    g_autofree char *spelled = order == DISP_SECONDS ? NULL : spell_out(text);
    struct disp_moment moment = {0};
    struct parts parts = {0};
    struct tm date = {0};
    char *end;
    double count = g_ascii_strtod(text, &end);

    if (!spelled && end > text && !*end)
        return take_unix_time(count, out_moment);

    int n_taken = split(spelled ? spelled : text, &parts, &moment)
                      ? take_date(&parts, order == DISP_SECONDS ? 0 : order, &date)
                      : 0;
    const int *clock = parts.numbers + n_taken;
    if (!n_taken || parts.count - n_taken > 3 || clock[0] > (parts.meridiem ? 12 : 24) || clock[1] > 59 ||
        clock[2] > 60)
        return false;
    date.tm_hour = parts.meridiem ? clock[0] % 12 + (parts.meridiem == 'p' ? 12 : 0) : clock[0];
    date.tm_min = clock[1];
    date.tm_sec = clock[2];
    moment.wall_s = timegm(&date);
    *out_moment = moment;
    return moment.wall_s >= 0;
}
