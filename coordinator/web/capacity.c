/* The cores that the pool expects over the week, and the record of how such forecasts came out. */
#include <math.h>

#include "base/clock.h"
#include "coordinator/peers/agent.h"
#include "coordinator/web/page.h"

/* After a restart, agents are back by then. */
#define FIRST_SAMPLE_MS 10000
#define SAMPLE_INTERVAL_MS 60000

struct sample {
    struct coord_request request;
    int64_t hour;
    struct coord_supply supply;
};

/* ---- The week */

/* One that an admin has taken out of service lends nothing. */
static const struct coord_agent *next_agent(const struct coord_pool *pool, uint32_t *slot)
{
    while (*slot < pool->agent_slots.items->len) {
        const struct coord_agent *agent = coord_slot_item(&pool->agent_slots, (*slot)++);
        if (agent && agent->service == msg_SERVICE_IN)
            return agent;
    }
    return NULL;
}

static bool must_withhold(const struct coord_pool *pool, const struct coord_member *who)
{
    const struct coord_agent *agent;
    uint32_t n_shared = 0;

    for (uint32_t slot = 0; (agent = next_agent(pool, &slot));)
        n_shared += !agent->who.user;
    return who && who->role != msg_ROLE_ADMIN && n_shared < COORD_CROWD_AGENTS;
}

static void add_agent(struct coord_capacity *capacity, const struct coord_agent *agent, int64_t hour)
{
    const struct coord_week *week = &agent->week;

    capacity->n_agents++;
    capacity->cores += agent->facts.cores;
    for (int ahead = 0; ahead < COORD_WEEK_HOURS; ahead++)
        capacity->free_cores[ahead] += (double)agent->facts.cores * coord_week_free_share(week, hour + ahead);
    capacity->n_scored += week->free_error > 0 || week->up_error > 0;
    capacity->free_error += week->free_error;
    capacity->up_error += week->up_error;
}

void coord_capacity_sum(const struct coord_pool *pool, const struct coord_member *who, double now_unix_s,
                        struct coord_capacity *out_capacity)
{
    const struct coord_agent *agent;

    *out_capacity = (struct coord_capacity){.is_withheld = must_withhold(pool, who)};
    for (uint32_t slot = 0; (agent = next_agent(pool, &slot));) {
        bool counts = agent->who.user ? who && (who->role == msg_ROLE_ADMIN || who->user == agent->who.user)
                                      : !out_capacity->is_withheld;
        if (counts && agent->week.is_known)
            add_agent(out_capacity, agent, coord_hour_of(now_unix_s));
    }
    out_capacity->free_error /= MAX(out_capacity->n_scored, 1);
    out_capacity->up_error /= MAX(out_capacity->n_scored, 1);
}

static json_t *cores_json(double cores)
{
    return isfinite(cores) ? json_real(round(cores * 100) / 100) : json_null();
}

json_t *coord_capacity_json(const struct coord_visit *visit)
{
    struct coord_capacity capacity;
    json_t *hours = json_array();

    coord_capacity_sum(visit->request.pool, &visit->request.who, visit->now_unix_s, &capacity);
    /* A part of the present hour is next week's. */
    for (int ahead = 1; ahead < COORD_WEEK_HOURS; ahead++)
        json_array_append_new(hours, cores_json(capacity.free_cores[ahead]));
    return json_pack("{sI sI sf sb so}", "start",
                     (json_int_t)(coord_hour_of(visit->now_unix_s) + 1) * COORD_HOUR_S, "machines",
                     (json_int_t)capacity.n_agents, "cores", capacity.cores, "withheld", capacity.is_withheld,
                     "free_cores", hours);
}

/* ---- The record */

static void store_sample(struct coord_request *request, struct coord_store *store)
{
    const struct sample *sample = (struct sample *)request;

    coord_store_note_supply(store, sample->hour, sample->supply);
}

static double free_cores_now(const struct coord_pool *pool)
{
    const struct coord_agent *agent;
    double cores = 0;

    for (uint32_t slot = 0; (agent = next_agent(pool, &slot));)
        cores += agent->peer && !agent->who.user ? MIN(agent->outlook.free_cores, agent->facts.cores) : 0;
    return cores;
}

static void take_sample(void *context)
{
    struct coord_web *web = context;
    double now_unix_s = base_unix_s();
    struct coord_capacity capacity;

    wire_timer_start(web->pool->loop, &web->sample, SAMPLE_INTERVAL_MS);
    coord_capacity_sum(web->pool, NULL, now_unix_s, &capacity);
    if (!capacity.n_agents)
        return;

    struct sample *sample = coord_request_new(sizeof *sample, web->pool, NULL, NULL);
    sample->hour = coord_hour_of(now_unix_s);
    sample->supply = (struct coord_supply){free_cores_now(web->pool), capacity.free_cores[COORD_HOUR_AHEAD],
                                           capacity.free_cores[COORD_DAY_AHEAD]};
    coord_request_submit(&sample->request, store_sample, NULL);
}

void coord_capacity_start_recording(struct coord_web *web)
{
    web->sample = (struct wire_timer){take_sample, web};
    wire_timer_start(web->pool->loop, &web->sample, FIRST_SAMPLE_MS);
}

static void read_record(struct coord_visit *visit, struct coord_store *store)
{
    visit->supply = g_new(struct coord_supply, COORD_SUPPLY_HOURS);
    coord_store_get_supply(store, coord_hour_of(visit->now_unix_s), visit->supply);
}

static void write_record(struct coord_visit *visit)
{
    int64_t first_hour = coord_hour_of(visit->now_unix_s) - COORD_SUPPLY_HOURS + 1;
    json_t *came = json_array(), *hour_ahead = json_array(), *day_ahead = json_array();
    struct coord_capacity capacity;

    coord_capacity_sum(visit->request.pool, &visit->request.who, visit->now_unix_s, &capacity);
    for (int i = 0; !capacity.is_withheld && i < COORD_SUPPLY_HOURS; i++) {
        json_array_append_new(came, cores_json(visit->supply[i].free_cores));
        json_array_append_new(hour_ahead, cores_json(visit->supply[i].hour_ahead_cores));
        json_array_append_new(day_ahead, cores_json(visit->supply[i].day_ahead_cores));
    }
    coord_visit_reply_json(
        visit, json_pack("{sI sb so so so sI so so}", "start", (json_int_t)first_hour * COORD_HOUR_S,
                         "withheld", capacity.is_withheld, "free_cores", came, "hour_ahead", hour_ahead,
                         "day_ahead", day_ahead, "scored_machines", (json_int_t)capacity.n_scored,
                         "free_share_error", view_json_share(sqrt(capacity.free_error)), "up_brier_score",
                         view_json_share(capacity.up_error)));
}

const struct coord_page coord_page_forecasts = {"GET", "/api/forecasts", msg_PASS_SESSION, read_record,
                                                write_record};
