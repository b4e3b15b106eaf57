/* Each user's weight and usage, from which the planner finds their share of the pool. */
#include "base/clock.h"
#include "coordinator/store/store.h"

#define COLUMNS "id, name, weight, usage_cores, usage_unix_s, stored_bytes, quota_bytes"

static msg_Share share_of(sqlite3_stmt *row)
{
    msg_Share share = {.id = (uint32_t)base_sql_uint(row, 0),
                       .weight = (float)sqlite3_column_double(row, 2),
                       .usage_cores = (float)sqlite3_column_double(row, 3),
                       .stored_bytes = base_sql_uint(row, 5),
                       .quota_bytes = base_sql_uint(row, 6)};

    g_strlcpy(share.user, base_sql_text(row, 1), sizeof share.user);
    return share;
}

void coord_store_list_shares(struct coord_store *store, const struct coord_member *who, GString *out_list)
{
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql, "SELECT " COLUMNS " FROM user WHERE id = ? OR ? ORDER BY name",
                  SQL_INT(who->user), SQL_INT(who->role == msg_ROLE_ADMIN));

    while (base_sql_row(row))
        WIRE_LIST_ADD(out_list, Share, (msg_Share[]){share_of(row)});
}

void coord_store_visit_shares(struct coord_store *store, coord_share_visitor *visit, void *context)
{
    AUTO_RESET sqlite3_stmt *row = SQL_QUERY(store->sql, "SELECT " COLUMNS " FROM user");

    while (base_sql_row(row))
        visit(context, (msg_Share[]){share_of(row)}, MAX(base_unix_s() - sqlite3_column_double(row, 4), 0));
}

bool coord_store_set_weight(struct coord_store *store, const char *user, float weight)
{
    return SQL_RUN(store->sql, "UPDATE user SET weight = ? WHERE name = ?", SQL_REAL(weight), SQL_TEXT(user));
}

void coord_store_set_usages(struct coord_store *store, struct bytes shares)
{
    for (msg_Share share; WIRE_LIST_NEXT(&shares, Share, &share);)
        SQL_RUN(store->sql, "UPDATE user SET usage_cores = ?, usage_unix_s = ? WHERE id = ?",
                SQL_REAL(share.usage_cores), SQL_REAL(base_unix_s()), SQL_INT(share.id));
}
