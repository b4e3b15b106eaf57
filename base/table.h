/* A CSV file as people save it: with commas, semicolons, tabs or bars, any line ends, a byte-order mark,
 * empty rows, a title above the header, the header again, "# " comments, and Markdown's fences and rules.
 * Input that cannot be read ends the process with a message. */
#pragma once

#include "base/bytes.h"

#define BASE_TABLE_MAX_BYTES (256 * MIB)

struct base_table {
    char *path;
    char separator;
    size_t n_columns, n_rows; /* rows below the header */
    GPtrArray *cells;         /* the header's and then each row's, trimmed; a short row is filled with "" */
    GArray *lines;            /* of unsigned: where the header and each row end */
    GStringChunk *storage;
};

/* The header is the first row that has all of `required`, which ends with NULL, in any case. "-" is stdin. */
struct base_table *base_table_read(const char *path, const char *const *required);

/* For values that must stay as they are: quoted cells are not trimmed, only empty rows and repeats of the
 * header are left out, and a short row is an error. The header is the first row that has any of `wanted`, or
 * else the first row. */
struct base_table *base_table_read_exact(const char *path, const char *const *wanted);
void base_table_free(struct base_table *table);

/* In any case. */
bool base_table_names_match(const char *a, const char *b);

/* -1 if there is none. */
int base_table_column(const struct base_table *table, const char *name);

static inline const char *base_table_name(const struct base_table *table, size_t column)
{
    return table->cells->pdata[column];
}

static inline const char *base_table_cell(const struct base_table *table, size_t row, size_t column)
{
    return table->cells->pdata[(row + 1) * table->n_columns + column];
}

static inline unsigned base_table_line(const struct base_table *table, size_t row)
{
    return g_array_index(table->lines, unsigned, row + 1);
}

extern const char base_table_filler[];

/* False if the row ended before this cell, which then reads as empty. */
static inline bool base_table_has_cell(const struct base_table *table, size_t row, size_t column)
{
    return base_table_cell(table, row, column) != base_table_filler;
}

/* A finite number, with a decimal point or comma; "40%" is 0.4. False for anything else, and for "1,234",
 * which could be either of two, unless commas are known to be decimal because semicolons part the cells. */
bool base_table_number(const struct base_table *table, const char *text, double *out_number);

/* Ends the process with "PATH, line N: message". */
_Noreturn void base_table_die(const struct base_table *table, size_t row, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
