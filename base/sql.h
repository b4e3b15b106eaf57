/* A durable SQLite database with one connection, used by one thread at a time.
 *
 * Once it is open, any failure of SQLite ends the process with a message: nothing uncommitted has been
 * acknowledged, and start-up is recovery. */
#pragma once

#include <sqlite3.h>

#include "base/bytes.h"

struct base_sql;

/* Opens or makes the database and brings it up to date. migrations[n] turns format n into n + 1, and the
 * array ends with NULL. -EPROTO for a database from a later release. */
int base_sql_open(const char *path, const char *const *migrations, struct base_sql **out_sql, char **out_why);
void base_sql_close(struct base_sql *sql);

struct base_sql_value {
    int type; /* SQLITE_INTEGER and so on; 0 ends a list */
    int64_t integer;
    double real;
    struct bytes bytes;
};

#define SQL_INT(value)                              \
    {                                               \
        SQLITE_INTEGER, .integer = (int64_t)(value) \
    }
#define SQL_REAL(value)               \
    {                                 \
        SQLITE_FLOAT, .real = (value) \
    }
#define SQL_TEXT(value)                            \
    {                                              \
        SQLITE_TEXT, .bytes = bytes_of_text(value) \
    }
#define SQL_BLOB(value)               \
    {                                 \
        SQLITE_BLOB, .bytes = (value) \
    }
#define SQL_VALUES(...) ((const struct base_sql_value[]){__VA_ARGS__ __VA_OPT__(, ){0}})

/* Statements are string literals, prepared once. Values are borrowed until the statement is reset.
 * SQL_QUERY gives a statement for base_sql_row(), to be held in an AUTO_RESET variable;
 * SQL_RUN gives the number of rows changed; SQL_NUMBER the first column of the first row, or 0. */
#define SQL_QUERY(sql, text, ...) base_sql_query(sql, "" text, SQL_VALUES(__VA_ARGS__))
#define SQL_RUN(sql, text, ...) base_sql_run(SQL_QUERY(sql, text, __VA_ARGS__))
#define SQL_NUMBER(sql, text, ...) base_sql_number(SQL_QUERY(sql, text, __VA_ARGS__))

sqlite3_stmt *base_sql_query(struct base_sql *sql, const char *text, const struct base_sql_value *values);
int base_sql_run(sqlite3_stmt *statement);
uint64_t base_sql_number(sqlite3_stmt *statement);

/* Steps to the next row; false after the last. */
bool base_sql_row(sqlite3_stmt *statement);

static inline uint64_t base_sql_uint(sqlite3_stmt *row, int column)
{
    return (uint64_t)sqlite3_column_int64(row, column);
}

/* Valid until the next step. */
struct bytes base_sql_bytes(sqlite3_stmt *row, int column);
const char *base_sql_text(sqlite3_stmt *row, int column);

static inline void base_sql_reset(sqlite3_stmt **statement)
{
    sqlite3_reset(*statement);
}

#define AUTO_RESET __attribute__((cleanup(base_sql_reset)))
