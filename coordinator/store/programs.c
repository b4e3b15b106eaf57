/* What has been learned of each user's programs. */
#include "base/clock.h"
#include "coordinator/store/store.h"

void coord_store_get_program(struct coord_store *store, uint32_t user, uint64_t key, GString *out_model)
{
    AUTO_RESET sqlite3_stmt *row = SQL_QUERY(
        store->sql, "SELECT model FROM program WHERE user = ? AND key = ?", SQL_INT(user), SQL_INT(key));

    if (base_sql_row(row))
        bytes_append(out_model, base_sql_bytes(row, 0));
}

void coord_store_set_program(struct coord_store *store, uint32_t user, uint64_t key, struct bytes model)
{
    SQL_RUN(store->sql, "INSERT OR REPLACE INTO program VALUES (?, ?, ?, ?)", SQL_INT(user), SQL_INT(key),
            SQL_REAL(base_unix_s()), SQL_BLOB(model));
    SQL_RUN(store->sql,
            "DELETE FROM program WHERE rowid IN "
            "(SELECT rowid FROM program WHERE user = ? ORDER BY saved_unix_s DESC LIMIT -1 OFFSET ?)",
            SQL_INT(user), SQL_INT(COORD_PROGRAMS_PER_USER));
}
