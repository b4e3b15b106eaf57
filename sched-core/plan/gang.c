/* A gang's ranks start all at once, and go at the pace of their slowest machine. So it takes few machines, at
 * few sites, that are forecast to stay free. Until enough cores are idle it reserves them, as room.c does for
 * a large task. */
#include "sched-core/plan/odds.h"

/* Prices, as logarithms of the time to finish: of one more machine, and of leaving the first site. */
#define MACHINE_PRICE 0.05F
#define SITE_PRICE 0.5F
/* Of a machine with which the gang has had trouble. */
#define SHUNNED_PRICE 20.0F
/* Machines have to stay free for the program's cost; for this long if that is unknown, or if it resumes. */
#define HORIZON_S 3600.0F
#define LOOK_AGAIN_S 1
/* A frozen machine is waited for as long as a restart would lose, and at least so long. */
#define PATIENCE_S 20.0F

enum room {
    ROOM_IDLE,
    ROOM_DRAINED, /* once the tasks that run now have ended */
};

static uint32_t room_on(const struct sc_planner *planner, const struct job *job, const struct agent *agent,
                        enum room room)
{
    bool is_taken = agent->reserver != SC_NONE && &planner->jobs[agent->reserver] != job &&
                    planner->jobs[agent->reserver].n_ready &&
                    !sc_share_prefers(planner, job, &planner->jobs[agent->reserver]);

    if (is_taken || !sc_agent_suits(agent, job, job->is.rank_shape))
        return 0;
    return sc_shape_count(agent->is.free, room == ROOM_IDLE ? agent->used : (struct sc_shape){0},
                          job->is.rank_shape);
}

static float price_of(const struct sc_planner *planner, const struct job *job, const struct agent *agent,
                      float horizon_s)
{
    float speed = sc_fit_of(planner, sc_job_slot(planner, job), SC_NONE, agent->slot).speed;
    struct sc_run run = sc_agent_run(planner, agent, horizon_s);

    return MACHINE_PRICE + fminf(logf(fmaxf(run.duration_s / horizon_s, 1)), 10) -
           logf(fmaxf(1 - run.p_failure, 1e-3F)) - logf(speed);
}

/* Fills the planner's rows with the machines that have room: `n_lanes` ranks, at the price of `slowness`. */
static uint32_t list_offers(struct sc_planner *planner, const struct job *job, enum room room)
{
    const struct task *task = sc_ladder_heaviest(planner, job->ready, INFINITY);
    float cost_s = sc_guess_cost_s(planner, task);
    float horizon_s = cost_s > 0 && !job->is.resumes ? fmaxf(cost_s, SC_SLOT_S) : HORIZON_S, least = INFINITY;
    uint32_t count = 0;

    for (const struct agent *agent = planner->agents; agent < planner->agents + planner->n_agents; agent++) {
        uint32_t ranks = room_on(planner, job, agent, room);
        if (!ranks)
            continue;
        planner->rows[count] =
            (struct row){agent->slot, ranks,
                         .slowness = price_of(planner, job, agent, horizon_s) +
                                     (sc_task_shuns(planner, task, agent->slot) ? SHUNNED_PRICE : 0)};
        least = fminf(least, planner->rows[count++].slowness);
    }
    for (uint32_t i = 0; i < count; i++)
        planner->rows[i].slowness += MACHINE_PRICE - least;
    return count;
}

/* Takes the cheapest room for each rank in turn, starting from `site`. Returns the price, or infinity. */
static float choose_from(struct sc_planner *planner, const struct job *job, uint32_t n_rows, uint32_t site)
{
    uint32_t left = job->is.ranks;
    float total = 0;

    for (uint32_t i = 0; i < n_rows; i++)
        planner->rows[i].n_free = planner->rows[i].n_lanes;
    for (planner->n_seats = 0; left && planner->n_seats < SC_MAX_SEATS;) {
        struct row *best = NULL;
        float best_price = 0;
        for (struct row *row = planner->rows; row < planner->rows + n_rows; row++) {
            row->n_free = row->n_free < left ? row->n_free : left;
            float price = row->slowness + (planner->agents[row->agent].is.site != site ? SITE_PRICE : 0);
            if (row->n_free && (!best || price * (float)best->n_free < best_price * (float)row->n_free)) {
                best = row;
                best_price = price;
            }
        }
        if (!best)
            break;
        planner->seats[planner->n_seats++] = (struct sc_seat){best->agent, best->n_free};
        left -= best->n_free;
        best->n_free = 0;
        total += best_price;
    }
    return left ? INFINITY : total;
}

static bool is_first_of_site(const struct sc_planner *planner, uint32_t row)
{
    for (uint32_t i = 0; i < row; i++)
        if (planner->agents[planner->rows[i].agent].is.site ==
            planner->agents[planner->rows[row].agent].is.site)
            return false;
    return true;
}

static bool choose_seats(struct sc_planner *planner, const struct job *job, enum room room)
{
    uint32_t n_rows = list_offers(planner, job, room), best_site = 0;
    float best = INFINITY;

    for (uint32_t i = 0; i < n_rows; i++) {
        uint32_t site = planner->agents[planner->rows[i].agent].is.site;
        float price = is_first_of_site(planner, i) ? choose_from(planner, job, n_rows, site) : INFINITY;
        if (price < best) {
            best = price;
            best_site = site;
        }
    }
    return best < INFINITY && choose_from(planner, job, n_rows, best_site) < INFINITY;
}

bool sc_gang_has_room(const struct sc_planner *planner, const struct job *job)
{
    const struct hungry *idle = &planner->hungry[SC_IDLE];
    uint32_t ranks = 0;

    if (job->n_held || planner->idle_cores < job->is.ranks)
        return false;
    for (uint32_t i = 0; i < idle->count && ranks < job->is.ranks; i++)
        ranks += room_on(planner, job, &planner->agents[idle->agents[i]], ROOM_IDLE);
    return ranks >= job->is.ranks;
}

void sc_gang_order(struct sc_planner *planner, const struct job *job)
{
    if (choose_seats(planner, job, ROOM_IDLE))
        sc_order(planner, SC_GANG, sc_task_slot(planner, sc_ladder_heaviest(planner, job->ready, INFINITY)),
                 planner->seats[0].agent);
}

void sc_gang_release(struct sc_planner *planner, const struct job *job)
{
    for (struct agent *agent = planner->agents; agent < planner->agents + planner->n_agents; agent++)
        if (agent->reserver == sc_job_slot(planner, job))
            agent->reserver = SC_NONE;
}

/* Whether the machines that it has reserved would still hold it. */
static bool has_enough_reserved(const struct sc_planner *planner, const struct job *job)
{
    uint32_t ranks = 0;

    for (const struct agent *agent = planner->agents; agent < planner->agents + planner->n_agents; agent++)
        ranks +=
            agent->reserver == sc_job_slot(planner, job) ? room_on(planner, job, agent, ROOM_DRAINED) : 0;
    return ranks >= job->is.ranks;
}

bool sc_gang_reserve(struct sc_planner *planner, struct job *job)
{
    if (job->n_held || planner->now_s < job->rest_s)
        return false;
    job->rest_s = planner->now_s + LOOK_AGAIN_S;
    if (has_enough_reserved(planner, job))
        return false;
    sc_room_release(planner, job);
    if (!choose_seats(planner, job, ROOM_DRAINED))
        return false;
    for (const struct sc_seat *seat = planner->seats; seat < planner->seats + planner->n_seats; seat++) {
        struct agent *agent = &planner->agents[seat->agent];
        if (agent->reserver != SC_NONE && !planner->jobs[agent->reserver].is.ranks)
            sc_room_release(planner, &planner->jobs[agent->reserver]);
        agent->reserver = sc_job_slot(planner, job);
        job->reserved_until_s =
            fmax(job->reserved_until_s, planner->now_s + sc_room_drained_s(planner, agent));
    }
    return true;
}

/* ---- While it runs */

static const struct attempt *attempt_of(const struct task *task)
{
    const struct attempt *attempt = task->attempts;

    while (attempt->agent == SC_NONE)
        attempt++;
    return attempt;
}

void sc_gang_review(struct sc_planner *planner, struct job *job)
{
    const struct task *stalled = NULL;
    uint32_t ranks = 0;
    float unsaved_s = 0;

    job->review_s = planner->now_s + LOOK_AGAIN_S;
    job->declined = 0;
    SC_FOR_TASKS (task, planner, job->held) {
        const struct attempt *attempt = attempt_of(task);
        const struct agent *agent = &planner->agents[attempt->agent];
        if (attempt->stopped)
            return;
        if (task->is.number == 0)
            unsaved_s = (sc_attempt_done_s(planner, attempt) - task->is.saved_s) / attempt->speed;
        if (agent->is.free.cores >= task->is.shape.cores)
            ranks += task->is.shape.cores / job->is.rank_shape.cores;
        else if (!agent->is.is_off)
            stalled = task;
    }
    if (!stalled) {
        job->moved_s = planner->now_s;
        job->unsaved_s = unsaved_s;
        return;
    }
    for (const struct agent *agent = planner->agents; agent < planner->agents + planner->n_agents; agent++)
        ranks += room_on(planner, job, agent, ROOM_IDLE);
    /* With nowhere to go it waits longer, but not for good: the other machines could work for someone. */
    if (planner->now_s - job->moved_s >
        fmaxf(job->unsaved_s, ranks >= job->is.ranks ? PATIENCE_S : SC_RESUMING_FROZEN_MAX_S))
        sc_order(planner, SC_EVICT, sc_task_slot(planner, stalled), attempt_of(stalled)->agent);
}

const struct sc_seat *sc_planner_seats(const struct sc_planner *planner, uint32_t *out_count)
{
    *out_count = planner->n_seats;
    return planner->seats;
}
