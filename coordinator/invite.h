/* `fallow-coordinator invite`: asks the running coordinator for a token, and prints it. */
#pragma once

#include "wire/format/message.h"

/* Copies a name that the admin has typed for `option`, or ends the process. */
void coord_name_take(char out[WIRE_NAME_BYTES], const char *option, const char *name);

/* `argv` starts at "invite". Returns the exit status. */
int coord_invite_main(int argc, char **argv);
