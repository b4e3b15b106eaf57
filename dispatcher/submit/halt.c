/* The argument of --halt: a count, or GNU parallel's spelling of one. */
#include "base/log.h"
#include "dispatcher/submit/submit.h"

void disp_halt_parse(const char *text, msg_Tolerance *tolerance)
{
    const char *count = text;
    guint64 number = 0;

    tolerance->halts_now = g_str_has_prefix(text, "now,fail=");
    if (tolerance->halts_now || g_str_has_prefix(text, "soon,fail="))
        count = strchr(text, '=') + 1;
    if (strcmp(text, "never") != 0 &&
        !g_ascii_string_to_unsigned(count, 10, count != text, UINT32_MAX, &number, NULL))
        base_die(BASE_EXIT_USAGE,
                 "--halt takes a number of failures N, soon,fail=N, now,fail=N or never, not \"%s\".", text);
    tolerance->halt_at = (uint32_t)number;
}
