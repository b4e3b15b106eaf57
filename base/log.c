#include "base/log.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "base/text.h"

void (*base_before_death)(void);

/* The variable is inherited by programs whose stderr has been redirected, so it names the stream. */
static bool stderr_is_journal(void)
{
    const char *stream = g_getenv("JOURNAL_STREAM");
    struct stat status;

    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    g_autofree char *own = g_strdup_printf("%lu:%lu", status.st_dev, status.st_ino);
    return strcmp(stream, own) == 0;
}

G_GNUC_PRINTF(2, 0) static void log_list(int priority, const char *format, va_list arguments)
{
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    g_auto(GStrv) lines = g_strsplit(message, "\n", -1);
    g_autoptr(GString) out = g_string_new(NULL);
    bool is_journal = stderr_is_journal();

    if (!is_journal)
        g_string_printf(out, "%s: ", program_invocation_short_name);
    for (char **line = lines; *line; line++) {
        /* On every line, so that no quoted text can pass for a priority. */
        if (is_journal)
            g_string_append_printf(out, "<%d>", priority);
        base_text_append_printable(out, bytes_of_text(*line));
        g_string_append_c(out, '\n');
    }
    fputs(out->str, stderr);
}

void base_log(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_list(LOG_INFO, format, arguments);
    va_end(arguments);
}

void base_warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_list(LOG_WARNING, format, arguments);
    va_end(arguments);
}

void base_die(enum base_exit status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_list(LOG_ERR, format, arguments);
    va_end(arguments);
    if (base_before_death)
        base_before_death();
    _exit((int)status);
}

void base_die_of_option(int result, char **argv, const char *command)
{
    const char letter[] = {'-', (char)optopt, '\0'};
    const char *option = result != ':' && optopt < 128 && g_ascii_isgraph(optopt) ? letter : argv[optind - 1];

    base_die(BASE_EXIT_USAGE, "%s %s.\nSee `%s --help`.", option,
             result == ':' ? "needs a value" : "is not an option here", command);
}

int base_number_take(const char *option, const char *text, guint64 min, guint64 max, guint64 *out_number,
                     char **out_why)
{
    if (g_ascii_string_to_unsigned(text, 10, min, max, out_number, NULL))
        return 0;
    return base_fail(out_why, -EINVAL, "%s takes a whole number from %lu to %lu, not \"%s\".", option, min,
                     max, text);
}

guint64 base_number_or_die(const char *option, const char *text, guint64 min, guint64 max)
{
    g_autofree char *why = NULL;
    guint64 number;

    if (base_number_take(option, text, min, max, &number, &why) < 0)
        base_die(BASE_EXIT_USAGE, "%s", why);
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
