#include "coordinator/store/supply.h"

#include <math.h>

/* SQLite stores NAN as NULL. */
void coord_store_note_supply(struct coord_store *store, int64_t hour, struct coord_supply sample)
{
    SQL_RUN(store->sql,
            "INSERT INTO supply (hour, free_cores_sum, samples) VALUES (?1, ?2, 1) "
            "ON CONFLICT DO UPDATE SET free_cores_sum = free_cores_sum + ?2, samples = samples + 1",
            SQL_INT(hour), SQL_REAL(sample.free_cores));
    SQL_RUN(store->sql,
            "INSERT INTO supply (hour, hour_ahead_cores) VALUES (?1, ?2) "
            "ON CONFLICT DO UPDATE SET hour_ahead_cores = ?2",
            SQL_INT(hour + COORD_HOUR_AHEAD), SQL_REAL(sample.hour_ahead_cores));
    SQL_RUN(store->sql,
            "INSERT INTO supply (hour, day_ahead_cores) VALUES (?1, ?2) "
            "ON CONFLICT DO UPDATE SET day_ahead_cores = ?2",
            SQL_INT(hour + COORD_DAY_AHEAD), SQL_REAL(sample.day_ahead_cores));
    SQL_RUN(store->sql, "DELETE FROM supply WHERE hour <= ?", SQL_INT(hour - COORD_SUPPLY_HOURS));
}

static double number_or_nan(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? NAN : sqlite3_column_double(row, column);
}

void coord_store_get_supply(struct coord_store *store, int64_t last_hour,
                            struct coord_supply out_hours[COORD_SUPPLY_HOURS])
{
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql,
                  "SELECT hour - ?1, free_cores_sum / samples, hour_ahead_cores, day_ahead_cores FROM supply "
                  "WHERE hour BETWEEN ?1 AND ?2",
                  SQL_INT(last_hour - COORD_SUPPLY_HOURS + 1), SQL_INT(last_hour));

    for (int i = 0; i < COORD_SUPPLY_HOURS; i++)
        out_hours[i] = (struct coord_supply){NAN, NAN, NAN};
    while (base_sql_row(row))
        out_hours[base_sql_uint(row, 0)] =
            (struct coord_supply){number_or_nan(row, 1), number_or_nan(row, 2), number_or_nan(row, 3)};
}
