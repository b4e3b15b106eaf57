#include "base/log.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

G_GNUC_PRINTF(1, 0) static void log_list(const char *format, va_list arguments)
{
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    g_auto(GStrv) lines = g_strsplit(message, "\n", -1);
    g_autoptr(GString) out = g_string_new(program_invocation_short_name);

    g_string_append(out, ": ");
    for (char **line = lines; *line; line++) {
        base_text_append_printable(out, bytes_of_text(*line));
        g_string_append_c(out, '\n');
    }
    fputs(out->str, stderr);
}

void base_log(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_list(format, arguments);
    va_end(arguments);
}

void base_die(enum base_exit status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_list(format, arguments);
    va_end(arguments);
    _exit((int)status);
}

void base_die_of_option(int result, char **argv, const char *command)
{
    const char letter[] = {'-', (char)optopt, '\0'};
    const char *option = result != ':' && optopt < 128 && g_ascii_isgraph(optopt) ? letter : argv[optind - 1];

    base_die(BASE_EXIT_USAGE, "%s %s.\nSee `%s --help`.", option,
             result == ':' ? "needs a value" : "is not an option here", command);
}

guint64 base_number_or_die(const char *option, const char *text, guint64 min, guint64 max)
{
    guint64 number;
    if (!g_ascii_string_to_unsigned(text, 10, min, max, &number, NULL))
        base_die(BASE_EXIT_USAGE, "%s takes a whole number from %lu to %lu, not \"%s\".", option, min, max,
                 text);
    return number;
}

int base_fail(char **out_why, int error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    *out_why = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return error;
}
