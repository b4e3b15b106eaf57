/* What a neighbour is told: how many of its tasks could run here now, when more could, and how fast the link
 * is. Its own planner weighs that against its machines and its other neighbours. */
#include <math.h>

#include "base/clock.h"
#include "coordinator/neighbours/neighbour.h"
#include "coordinator/peers/agent.h"
#include "sched-core/forecast/history.h"

#define REFRESH_MS 10000
#define PROBE_EVERY_S 600
/* Of this pool's jobs, so many are asked when they will end. */
#define MAX_JOBS_SEEN 16

msg_Facts coord_offer_facts(const struct coord_neighbour *neighbour)
{
    const struct coord_slots *agents = &neighbour->pool->agent_slots;
    msg_Facts all = {neighbour->is.cores, .index = 1, .has_speed = true, .speed = {1, 1, 1},
                     .has_platform = true};
    float cores = 0;

    /* What any one machine has. A job that no single one suits is handed back. */
    for (uint32_t slot = 0; slot < agents->items->len; slot++) {
        const struct coord_agent *agent = coord_slot_item(agents, slot);
        if (!agent || !agent->peer || agent->who.user || agent->who.role == msg_ROLE_POOL)
            continue;

        const msg_Facts *one = &agent->facts;
        cores += (float)one->cores;
        float part = (float)one->cores / cores;
        all.index += part * (one->index - all.index);
        all.speed.integer += part * (one->speed.integer - all.speed.integer);
        all.speed.floating += part * (one->speed.floating - all.speed.floating);
        all.speed.memory += part * (one->speed.memory - all.speed.memory);
        all.memory_bytes += one->memory_bytes;
        all.disk_bytes += one->disk_bytes;
        all.platform = (msg_Platform){all.platform.features | one->platform.features,
                                      MAX(all.platform.libc, one->platform.libc)};
        memcpy(all.architecture, one->architecture, sizeof all.architecture);
        memcpy(all.libc, one->libc, sizeof all.libc);
    }
    return all;
}

/* Until this pool's own jobs should leave cores over. */
static float find_backlog_s(const struct coord_pool *pool)
{
    float backlog_s = 0;

    for (uint32_t slot = 0, n_seen = 0; slot < pool->job_slots.items->len && n_seen < MAX_JOBS_SEEN; slot++) {
        const struct coord_job *job = coord_slot_item(&pool->job_slots, slot);
        if (!job || job->loan || !job->n_ready)
            continue;
        backlog_s = fmaxf(backlog_s, coord_job_plan(pool, &job->status).left_s);
        n_seen++;
    }
    return backlog_s;
}

static void tell_forecast(struct coord_neighbour *neighbour)
{
    float backlog_s = neighbour->told.free_cores ? 0 : find_backlog_s(neighbour->pool);
    uint8_t steps[SC_WEEK_SLOTS][3] = {0};

    for (int i = 0; i < SC_WEEK_SLOTS; i++) {
        steps[i][0] = (uint8_t)(SC_FULL * CLAMP(backlog_s / SC_SLOT_S - (float)i, 0, 1));
        steps[i][2] = SC_FULL;
    }
    coord_neighbour_send(neighbour,
                         WIRE_MESSAGE(forecast, (int64_t)base_unix_s(), bytes_at(steps, sizeof steps), true,
                                      coord_offer_facts(neighbour)));
    neighbour->told_agents = neighbour->pool->n_arrivals;
}

void coord_offer_refresh(void *context)
{
    struct coord_neighbour *neighbour = context;

    if (!neighbour->is_registered)
        return;
    tell_forecast(neighbour);
    if (!neighbour->probe_mono_ns || base_seconds_since(neighbour->probe_mono_ns) > PROBE_EVERY_S) {
        neighbour->probe_mono_ns = base_mono_ns();
        coord_neighbour_send(neighbour, WIRE_MESSAGE(probe, {0}));
    }
    wire_timer_start(neighbour->pool->loop, &neighbour->refresh, REFRESH_MS);
}

void coord_offer_take_probe(struct coord_neighbour *neighbour, const msg_Probe *probe)
{
    neighbour->is.link_bytes_per_s =
        (uint64_t)((double)probe->filling.size / MAX(base_seconds_since(neighbour->probe_mono_ns), 1e-6)) + 1;
}

static void tell_outlook(struct coord_neighbour *neighbour, uint32_t cores)
{
    /* Nothing is sent over a link that has not been measured. */
    msg_Outlook outlook = {neighbour->is.link_bytes_per_s ? MIN(cores, neighbour->is.cores) : 0,
                           neighbour->is.link_bytes_per_s};
    bool has_opened = outlook.free_cores && !neighbour->told.free_cores;

    if (outlook.free_cores == neighbour->told.free_cores &&
        outlook.link_bytes_per_s == neighbour->told.link_bytes_per_s &&
        neighbour->told_agents == neighbour->pool->n_arrivals)
        return;
    neighbour->told = outlook;
    if (has_opened || neighbour->told_agents != neighbour->pool->n_arrivals)
        tell_forecast(neighbour);
    coord_neighbour_send(neighbour, &(msg_Message){msg_Message_outlook_tag, .outlook = outlook});
}

void coord_neighbours_review(struct coord_pool *pool)
{
    GQueue *all = &pool->neighbours;

    if (!all->length)
        return;

    uint32_t idle_cores = sc_planner_spare_cores(pool->planner), spare_cores = idle_cores;
    for (const GList *node = all->head; node; node = node->next) {
        struct coord_neighbour *neighbour = node->data;
        neighbour->working_cores = coord_visitors_review(neighbour, idle_cores, &spare_cores);
    }
    for (const GList *node = all->head; node; node = node->next) {
        struct coord_neighbour *neighbour = node->data;
        neighbour->working_cores +=
            neighbour->is_registered ? coord_visitors_admit(neighbour, &spare_cores) : 0;
    }
    /* The outlook goes before the results, or their cores would be filled again although they are gone. */
    for (const GList *node = all->head; node; node = node->next) {
        struct coord_neighbour *neighbour = node->data;
        if (!neighbour->is_registered)
            continue;
        tell_outlook(neighbour, neighbour->working_cores + spare_cores);
        coord_visitors_report(neighbour);
    }
    /* They take turns at being first. */
    g_queue_push_tail_link(all, g_queue_pop_head_link(all));
}
