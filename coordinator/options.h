/* What the admin tells the coordinator, on its command line and in coordinator.conf. */
#pragma once

#include "base/bytes.h"

struct coord_web_options {
    const char *address, *cert_path, *key_path; /* NULL if not given */
};

/* The strings last as long as the process. */
struct coord_options {
    const char *state, *listen;
    const char *address; /* for tokens, or NULL */
    struct coord_web_options web;
    bool refuses_clones, refuses_pilots, embedded;
};

/* Ends the process over any mistake. */
struct coord_options coord_options_load(int argc, char **argv);

/* Whether there is a file that SIGHUP should reload. */
bool coord_options_have_file(void);

/* Takes from the file what can change while the coordinator runs, unless it has a mistake. */
void coord_options_reload(struct coord_options *options);

/* Whether others could dial `value`, which was given for `key`. */
int coord_options_check_address(const char *key, const char *value, char **out_why);
