#include "coordinator/store/harvest.h"

#define ALL_DAYS 0

static int64_t first_kept_day(double now_unix_s)
{
    return (int64_t)(now_unix_s / COORD_DAY_S) - COORD_HARVEST_DAYS + 1;
}

static void add_to_day(struct coord_store *store, uint64_t user, int64_t day, struct coord_harvest harvest)
{
    SQL_RUN(store->sql,
            "INSERT INTO harvest VALUES (?1, ?2, ?3, ?4) "
            "ON CONFLICT DO UPDATE SET core_s = core_s + ?3, tasks = tasks + ?4",
            SQL_INT(user), SQL_INT(day), SQL_REAL(harvest.core_s), SQL_INT(harvest.tasks));
}

void coord_store_add_harvest(struct coord_store *store, uint64_t job, double now_unix_s,
                             struct coord_harvest harvest)
{
    uint64_t user = SQL_NUMBER(store->sql, "SELECT user FROM job WHERE id = ?", SQL_INT(job));

    if (!user)
        return;
    add_to_day(store, user, ALL_DAYS, harvest);
    add_to_day(store, user, (int64_t)(now_unix_s / COORD_DAY_S), harvest);
    SQL_RUN(store->sql, "DELETE FROM harvest WHERE user = ? AND day > ? AND day < ?", SQL_INT(user),
            SQL_INT(ALL_DAYS), SQL_INT(first_kept_day(now_unix_s)));
}

void coord_store_list_harvests(struct coord_store *store, const struct coord_member *who, double now_unix_s,
                               GArray *out_harvests)
{
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql,
                  "SELECT name, day, core_s, tasks FROM user JOIN harvest ON harvest.user = user.id "
                  "WHERE user.id = ? OR ? ORDER BY name, day",
                  SQL_INT(who->user), SQL_INT(who->role == msg_ROLE_ADMIN));
    struct coord_user_harvest *harvest = NULL;

    while (base_sql_row(row)) {
        int64_t day = sqlite3_column_int64(row, 1), place = day - first_kept_day(now_unix_s);
        double core_s = sqlite3_column_double(row, 2);

        if (day == ALL_DAYS) {
            g_array_append_vals(out_harvests,
                                &(struct coord_user_harvest){.total = {core_s, base_sql_uint(row, 3)}}, 1);
            harvest = &g_array_index(out_harvests, struct coord_user_harvest, out_harvests->len - 1);
            g_strlcpy(harvest->user, base_sql_text(row, 0), sizeof harvest->user);
        } else if (harvest && place >= 0 && place < COORD_HARVEST_DAYS) {
            harvest->days_core_s[place] = core_s;
        }
    }
}
