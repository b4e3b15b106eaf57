/* A text file that a user names. It may be a device or a pipe, and may never end. */
#pragma once

#include "base/bytes.h"

/* The whole text as a new string, without a byte-order mark; "-" is stdin. It stops reading at the first NUL,
 * long line or byte too many. `advice` is the next step for a file that is too large. */
int base_input_read(const char *path, size_t max_bytes, const char *advice, char **out_text, char **out_why);
