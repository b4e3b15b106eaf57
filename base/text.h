/* Bytes and quantities, spelled for people. Returned strings are the caller's to free. */
#pragma once

#include "base/bytes.h"

/* Appends `raw` with control characters and invalid UTF-8 written as \n, \t or \xNN. */
void base_text_append_printable(GString *out, struct bytes raw);
char *base_text_printable(struct bytes raw);

/* "1.5 MiB" */
char *base_text_size(uint64_t size_bytes);

/* "0.4s", "12s", "3m05s", "2h10m", "3d04h" */
char *base_text_duration(double duration_s);

/* "512M", "1.5G", "2GB" and "2GiB", in powers of 1,024; "90", "90s", "15m", "8h" and "2d". Either case.
 * Both return 0 for anything else. */
uint64_t base_text_parse_size(const char *text);
double base_text_parse_duration(const char *text);

/* The "s" that a count's noun needs. */
static inline const char *base_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* For sorting an array of strings by their bytes. */
int base_text_compare(const void *a, const void *b);
