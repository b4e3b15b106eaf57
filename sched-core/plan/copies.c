/* Whether a running task should get another attempt, or lose one. */
#include "sched-core/plan/layout.h"

/* An attempt is cancelled only if that saves the price of this share of the task's work. */
#define KEEP_SHARE 0.04F
/* A copy or a move must gain this much of the hinge's width. */
#define LEAST_GAIN 0.02F
/* A copy's least chance to win. The odds count on later copies too, and so run low: in simulation, two in
 * three of the copies that pass this win. */
#define LEAST_WIN 0.15F

struct race {
    struct task *task;
    float whole_s;
    int count;
    struct attempt *attempts[SC_MAX_ATTEMPTS];
    struct sc_odds storage[SC_MAX_ATTEMPTS];
    const struct sc_odds *odds[SC_MAX_ATTEMPTS];
    bool is_settled; /* no attempt is queued, or being stopped */
    bool is_sealed;
};

static void line_up(const struct layout *layout, struct task *task, struct race *race)
{
    struct sc_planner *planner = layout->planner;
    float cost_s = sc_guess_cost_s(planner, task);

    race->task = task;
    race->whole_s = cost_s - task->is.saved_s;
    race->count = 0;
    race->is_settled = cost_s > 0;
    race->is_sealed = true;
    for (struct attempt *attempt = task->attempts; attempt < task->attempts + SC_MAX_ATTEMPTS; attempt++) {
        if (attempt->agent == SC_NONE)
            continue;

        const struct agent *agent = &planner->agents[attempt->agent];
        struct sc_odds *odds = &race->storage[race->count];
        float left_s = fmaxf(cost_s - sc_attempt_done_s(planner, attempt), 0);
        sc_odds_init(odds, planner, layout->job,
                     (struct sc_try){agent, attempt->speed, 0, left_s, race->whole_s});
        sc_layout_draw(layout, (struct sc_bar){sc_task_slot(planner, task), attempt->agent, attempt->lane,
                                               (float)(attempt->start_s - planner->now_s), odds->free_s,
                                               odds->p_failure,
                                               sc_agent_is_frozen(agent) ? SC_BAR_FROZEN
                                               : task->n_attempts > 1    ? SC_BAR_COPY
                                                                         : SC_BAR_RUNNING});
        race->is_settled &= attempt->is_running && !attempt->stopped && !agent->is.is_off;
        race->is_sealed &= !agent->is.is_open;
        race->attempts[race->count] = attempt;
        race->odds[race->count++] = odds;
        planner->budget -= 400;
    }
}

/* Stops the attempt that the task is best rid of, if there is one. */
static bool stop_loser(const struct layout *layout, const struct race *race, float price_now)
{
    int loser = -1;

    for (int i = 0; race->count > 1 && i < race->count; i++) {
        const struct sc_odds *rest[] = {race->odds[(i + 1) % race->count], race->odds[(i + 2) % race->count]};
        float price_without = sc_odds_judge(rest, race->count - 1, race->whole_s, &layout->prices).price +
                              KEEP_SHARE * layout->prices.work * race->whole_s;
        if (price_without < price_now) {
            price_now = price_without;
            loser = i;
        }
    }
    if (loser >= 0)
        sc_order(layout->planner, SC_CANCEL, sc_task_slot(layout->planner, race->task),
                 race->attempts[loser]->agent);
    return loser >= 0;
}

/* A task that must not be copied gives up a frozen attempt for one that starts now, if that is clearly
 * better. */
static void consider_move(struct layout *layout, struct race *race, float price_now)
{
    struct place place;

    if (!sc_agent_is_frozen(&layout->planner->agents[race->attempts[0]->agent]))
        return;
    sc_place_find(layout, race->task, race->odds, 0, race->whole_s, &place);
    if (place.row && place.start_s == 0 &&
        place.verdict.price + LEAST_GAIN * layout->prices.width_s < price_now) {
        sc_order(layout->planner, SC_EVICT, sc_task_slot(layout->planner, race->task),
                 race->attempts[0]->agent);
        layout->n_free = 0;
    }
}

void sc_copies_review(struct layout *layout, struct task *task)
{
    enum sc_copying copying = layout->job->is.copying;
    struct place place;
    struct race race;

    line_up(layout, task, &race);
    struct sc_verdict now = sc_odds_judge(race.odds, race.count, race.whole_s, &layout->prices);
    layout->end_s = fmaxf(layout->end_s, now.end_s);
    if (!layout->orders || !race.is_settled || copying == SC_RUN_ONCE ||
        stop_loser(layout, &race, now.price) || !layout->n_free || race.count == SC_MAX_ATTEMPTS)
        return;
    if (copying == SC_COPY_NEVER || task->is.is_single || (copying == SC_COPY_SEALED && !race.is_sealed) ||
        !layout->n_allowed) {
        if (race.count == 1)
            consider_move(layout, &race, now.price);
        return;
    }

    float gain = LEAST_GAIN * layout->prices.width_s;
    if (now.price - gain < layout->prices.work * race.odds[0]->work_s && race.count == 1)
        return;
    sc_place_find(layout, task, race.odds, race.count, race.whole_s, &place);
    if (!place.row && race.count == 1)
        consider_move(layout, &race, now.price);
    else if (place.row && place.verdict.price + gain < now.price && place.verdict.p_last_wins >= LEAST_WIN)
        sc_lanes_occupy(layout, task, &place);
}
