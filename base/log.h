/* Messages for people, on stderr, and the exit statuses that every program shares. */
#pragma once

#include <glib.h>

enum base_exit {
    BASE_EXIT_DONE = 0,
    BASE_EXIT_FAILED = 1,
    BASE_EXIT_USAGE = 2,
    BASE_EXIT_UNREACHABLE = 3,
    BASE_EXIT_BY_SIGNAL = 128, /* plus the signal's number, as in a shell */
};

/* Prints "PROGRAM: message". Control characters other than newline are escaped, so that text from users
 * and peers stays text. In the journal, a priority stands in place of the program's name. */
void base_log(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* The same, for what an admin should look into. */
void base_warn(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Logs and ends the process at once, from any thread. */
_Noreturn void base_die(enum base_exit status, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Called by base_die() after its message, unless NULL. Set it only while the process has one thread. */
extern void (*base_before_death)(void);

/* Ends the process over the option that getopt_long(), with an option string that starts with ':', has
 * just rejected by returning `result`. `command` is how to call --help. */
_Noreturn void base_die_of_option(int result, char **argv, const char *command);

/* The whole number that `text` spells, or a message about `option`, with which the second ends the process.
 */
int base_number_take(const char *option, const char *text, guint64 min, guint64 max, guint64 *out_number,
                     char **out_why);
guint64 base_number_or_die(const char *option, const char *text, guint64 min, guint64 max);

/* Stores a new message in *out_why and returns `error`: for failures whose detail a person needs. */
int base_fail(char **out_why, int error, const char *format, ...) G_GNUC_PRINTF(3, 4);
