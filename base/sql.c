#include "base/sql.h"

#include <errno.h>

#include "base/log.h"

struct base_sql {
    sqlite3 *db;
    GHashTable *statements; /* by the address of their text */
};

_Noreturn static void die(sqlite3 *db)
{
    base_die(BASE_EXIT_FAILED,
             "cannot use %s: %s.\nCheck the disk and its free space, then start again; "
             "everything that was acknowledged is kept.",
             sqlite3_db_filename(db, "main"), sqlite3_errmsg(db));
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

static int migrate(struct base_sql *sql, const char *path, const char *const *migrations, char **out_why)
{
    uint64_t known = g_strv_length((char **)migrations);
    uint64_t found = SQL_NUMBER(sql, "PRAGMA user_version");

    if (found > known)
        return base_fail(out_why, -EPROTO,
                         "%s has format %lu, and this fallow reads up to %lu.\nUpgrade fallow.", path, found,
                         known);
    for (uint64_t version = found; version < known; version++) {
        g_autofree char *script =
            g_strdup_printf("BEGIN; %s; PRAGMA user_version = %lu; COMMIT", migrations[version], version + 1);
        if (sqlite3_exec(sql->db, script, NULL, NULL, NULL) != SQLITE_OK)
            die(sql->db);
    }
    return 0;
}

int base_sql_open(const char *path, const char *const *migrations, struct base_sql **out_sql, char **out_why)
{
    /* With WAL, anything less than FULL loses acknowledged commits when the power fails. */
    static const char settings[] = "PRAGMA busy_timeout = 10000; PRAGMA auto_vacuum = INCREMENTAL;"
                                   "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                                   "PRAGMA journal_size_limit = 16777216; PRAGMA foreign_keys = ON;"
                                   "PRAGMA temp_store = MEMORY";
    struct base_sql *sql = g_new0(struct base_sql, 1);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    int error;

    /* Its statistics take a lock for every allocation. Once SQLite has started, this fails harmlessly. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    sql->statements = g_hash_table_new_full(NULL, NULL, NULL, finalize);
    if (sqlite3_open_v2(path, &sql->db, flags, NULL) != SQLITE_OK ||
        sqlite3_exec(sql->db, settings, NULL, NULL, NULL) != SQLITE_OK)
        error =
            base_fail(out_why, -EIO, "cannot open %s: %s.\nCheck the file and its disk, or restore a backup.",
                      path, sqlite3_errmsg(sql->db));
    else
        error = migrate(sql, path, migrations, out_why);

    if (error < 0)
        base_sql_close(sql);
    else
        *out_sql = sql;
    return error;
}

void base_sql_close(struct base_sql *sql)
{
    g_hash_table_unref(sql->statements);
    sqlite3_close(sql->db);
    g_free(sql);
}

static int bind(sqlite3_stmt *statement, int index, const struct base_sql_value *value)
{
    /* SQLite would take a null pointer for SQL's NULL. */
    const char *data = value->bytes.size ? (const char *)value->bytes.data : "";

    switch (value->type) {
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(statement, index, value->integer);
    case SQLITE_FLOAT:
        return sqlite3_bind_double(statement, index, value->real);
    case SQLITE_TEXT:
        return sqlite3_bind_text64(statement, index, data, value->bytes.size, SQLITE_STATIC, SQLITE_UTF8);
    default:
        return sqlite3_bind_blob64(statement, index, data, value->bytes.size, SQLITE_STATIC);
    }
}

sqlite3_stmt *base_sql_query(struct base_sql *sql, const char *text, const struct base_sql_value *values)
{
    sqlite3_stmt *statement = g_hash_table_lookup(sql->statements, text);

    if (!statement) {
        if (sqlite3_prepare_v3(sql->db, text, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL) != SQLITE_OK)
            die(sql->db);
        g_hash_table_insert(sql->statements, (void *)text, statement);
    }
    for (int i = 0; values[i].type; i++)
        if (bind(statement, i + 1, &values[i]) != SQLITE_OK)
            die(sql->db);
    return statement;
}

bool base_sql_row(sqlite3_stmt *statement)
{
    int status = sqlite3_step(statement);
    if (status != SQLITE_ROW && status != SQLITE_DONE)
        die(sqlite3_db_handle(statement));
    return status == SQLITE_ROW;
}

int base_sql_run(sqlite3_stmt *statement)
{
    while (base_sql_row(statement))
        ;
    sqlite3_reset(statement);
    return sqlite3_changes(sqlite3_db_handle(statement));
}

uint64_t base_sql_number(sqlite3_stmt *statement)
{
    uint64_t number = base_sql_row(statement) ? base_sql_uint(statement, 0) : 0;
    if (sqlite3_reset(statement) != SQLITE_OK)
        die(sqlite3_db_handle(statement));
    return number;
}

struct bytes base_sql_bytes(sqlite3_stmt *row, int column)
{
    const void *data = sqlite3_column_blob(row, column);
    return bytes_at(data, (size_t)sqlite3_column_bytes(row, column));
}

const char *base_sql_text(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}
