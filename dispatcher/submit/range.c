/* Ranges: FIRST..LAST[..STEP], bare or in braces. Whole numbers count as in bash; decimals are exact. */
#include "base/log.h"
#include "dispatcher/submit/submit.h"

/* So that a number, scaled by the longest fraction, fits 63 bits with room for a difference. */
#define MAX_DIGITS 18
#define MAX_VALUES 50000000
#define NUMBER "(-?[0-9]+(?:\\.[0-9]+)?)"
#define PATTERN "^(\\{)?" NUMBER "\\.\\." NUMBER "(?:\\.\\." NUMBER ")?(?(1)\\})\\z"
#define LITERAL_HINT "If it is meant as text, add --no-ranges."

static int count_decimals(const char *number)
{
    const char *point = strchr(number, '.');
    return point ? (int)strlen(point + 1) : 0;
}

/* A leading zero asks for padding, to the width that this returns: the sign and the whole part. */
static int count_whole(const char *number, bool *pads)
{
    const char *digits = number + (*number == '-');

    *pads |= digits[0] == '0' && g_ascii_isdigit(digits[1]);
    return (int)strcspn(number, ".");
}

static int64_t scaled(const char *word, const char *number, int decimals)
{
    int64_t value = 0;
    int n_digits = decimals - count_decimals(number);

    for (const char *next = number; *next; next++)
        n_digits += g_ascii_isdigit(*next);
    if (n_digits > MAX_DIGITS)
        base_die(BASE_EXIT_USAGE, "the range %s needs more than %d digits.\n" LITERAL_HINT, word, MAX_DIGITS);
    for (const char *next = number; *next; next++)
        if (g_ascii_isdigit(*next))
            value = value * 10 + (*next - '0');
    for (int i = count_decimals(number); i < decimals; i++)
        value *= 10;
    return *number == '-' ? -value : value;
}

bool disp_range_parse(const char *word, struct disp_range *out_range)
{
    g_autoptr(GRegex) regex = strstr(word, "..") ? g_regex_new(PATTERN, G_REGEX_RAW, 0, NULL) : NULL;
    g_autoptr(GMatchInfo) match = NULL;

    if (!regex || !g_regex_match(regex, word, 0, &match))
        return false;

    g_auto(GStrv) parts = g_match_info_fetch_all(match);
    const char *from = parts[2], *to = parts[3], *by = parts[4] ? parts[4] : "1";
    int decimals = MAX(count_decimals(by), MAX(count_decimals(from), count_decimals(to)));
    int64_t first = scaled(word, from, decimals), last = scaled(word, to, decimals);
    int64_t step = llabs(scaled(word, by, decimals));
    bool pads = false;
    int from_width = count_whole(from, &pads), to_width = count_whole(to, &pads);

    if (step == 0)
        base_die(BASE_EXIT_USAGE, "the range %s has a step of 0.\n" LITERAL_HINT, word);
    *out_range =
        (struct disp_range){first, last < first ? -step : step, (uint64_t)(llabs(last - first) / step) + 1,
                            pads ? MAX(from_width, to_width) : 0, decimals};
    if (out_range->count > MAX_VALUES)
        base_die(BASE_EXIT_USAGE,
                 "the range %s has more than %d values.\nCombine two shorter ones. " LITERAL_HINT, word,
                 MAX_VALUES);
    return true;
}

/* From the last digit backwards: printf would take most of the time that a million values need. */
void disp_range_append(const struct disp_range *range, uint64_t index, GString *out)
{
    int64_t value = range->first + (int64_t)index * range->step, rest = llabs(value);
    int min_digits = range->decimals + MAX(range->width - (value < 0), 1);
    char text[2 * MAX_DIGITS + 4], *start = text + sizeof text;

    *--start = '\0';
    for (int n = 0; rest || n < min_digits; n++, rest /= 10) {
        if (n && n == range->decimals)
            *--start = '.';
        *--start = (char)('0' + rest % 10);
    }
    if (value < 0)
        *--start = '-';
    g_string_append_len(out, start, text + sizeof text - start);
}
