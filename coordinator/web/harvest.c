/* Core-hours by user. */
#include "coordinator/web/page.h"

static json_t *user_json(const struct coord_user_harvest *harvest)
{
    json_t *days = json_array();

    for (int day = 0; day < COORD_HARVEST_DAYS; day++)
        json_array_append_new(days, view_json_seconds(true, harvest->days_core_s[day]));
    return json_pack("{so so sI so}", "user", view_json_text(bytes_of_text(harvest->user)), "core_seconds",
                     view_json_seconds(true, harvest->total.core_s), "tasks",
                     (json_int_t)harvest->total.tasks, "days", days);
}

static void read_harvests(struct coord_visit *visit, struct coord_store *store)
{
    coord_store_list_harvests(store, &visit->request.who, visit->now_unix_s, visit->harvests);
}

static void write_harvests(struct coord_visit *visit)
{
    json_int_t first_day = (json_int_t)(visit->now_unix_s / COORD_DAY_S) - COORD_HARVEST_DAYS + 1;
    json_t *users = json_array();

    for (guint i = 0; i < visit->harvests->len; i++)
        json_array_append_new(users,
                              user_json(&g_array_index(visit->harvests, struct coord_user_harvest, i)));
    coord_visit_reply_json(visit, json_pack("{sI so}", "start", first_day * COORD_DAY_S, "users", users));
}

const struct coord_page coord_page_harvest = {"GET", "/api/harvest", msg_PASS_SESSION, read_harvests,
                                              write_harvests};
