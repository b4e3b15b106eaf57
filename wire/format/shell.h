/* A template as a line for bash. */
#pragma once

#include "wire/format/template.h"

/* A line with a pipeline writes here the status of any stage, other than the last, that fails but by SIGPIPE.
 * High, to stay clear of the descriptors that scripts pick. */
#define WIRE_SHELL_FAILURE_FD 57

/* Appends the arguments that make bash run `line` with the values filled in. */
void wire_shell_add_command(GPtrArray *argv, const char *line, struct wire_values values);
