/* `fallow-coordinator credentials`, `revoke` and `quota`. */
#pragma once

#include <stdbool.h>

bool coord_admin_has_command(const char *name);

/* `argv` starts at one of those commands' names. Returns the exit status. */
int coord_admin_main(int argc, char **argv);
