/* A daemon's options. One table gives its command line, its configuration file, its --help and the commented
 * example of that file. The command line wins over the file. */
#pragma once

#include "base/bytes.h"

#define BASE_CONFIG_DIR "/etc/fallow"

enum base_option_trait {
    BASE_OPTION_LIVE = 1,    /* a reload changes it */
    BASE_OPTION_REPEATS = 2, /* each value adds to the others */
    BASE_OPTION_PATH = 4,    /* absolute, in a file */
    BASE_OPTION_SECRET = 8,  /* "@FILE" alone in a file; wiped from the command line, which anyone can read */
};

struct base_option {
    const char *name;
    const char *value; /* as in --help, or NULL for a switch, which is taken only when on */
    const char *help;  /* NULL for one that fallow's programs pass to each other: it is no key */
    const char *example;
    /* `name` is "--cores" or "cores", as it was written. `value` lasts as long as the process. */
    int (*take)(void *settings, const char *name, const char *value, char **out_why);
    unsigned traits;
};

struct base_config {
    const char *program;
    const char *name; /* of its file in BASE_CONFIG_DIR, without ".conf" */
    const char *usage, *examples;
    const struct base_option *options;
    size_t n_options;
    /* May be NULL. It sees all settings together, and returns NULL or a key that was given and is at fault.
     * The message goes on from that key's name. */
    const char *(*find_fault)(const void *settings, char **out_why);
    bool is_users; /* a command's: its file is among the user's configuration, and is never reloaded */

    char *path; /* of the file, or NULL if there is none to reload */
    bool is_path_given;
    GArray *arguments, *at_start;
};

/* Takes the command line and the file into `settings`, and leaves `optind` at the first operand. It answers
 * --help, --version, --check and --example-config, and ends the process over any mistake. */
void base_config_load(struct base_config *config, int argc, char **argv, void *settings);

/* Takes the file again, into fresh `settings`, and logs the outcome. If it returns true, the caller adopts
 * those that are BASE_OPTION_LIVE. */
bool base_config_reload(const struct base_config *config, void *settings);

/* Where the daemon `name` keeps its state when it is given no option, as a new string. Mistakes in its file
 * are passed over, since the daemon may be running on what the file said before. */
char *base_config_daemon_state(const char *name);

/* For an option's `take`: a positive duration, or a message about `name`. */
int base_duration_take(const char *name, const char *value, double *out_duration_s, char **out_why);

/* Overwrites an argument that is a secret itself, and not "@FILE" or "-". */
void base_config_wipe_secret(char *argument);
