/* The default policy for a job whose end is in sight. Its tasks are laid out, heaviest first, over the lanes
 * of all machines, busy and absent ones too; each goes where its price is lowest. A running task gets a copy,
 * or loses one, where that lowers its price. Only what is to start now is ordered: the rest of the plan is
 * made again when something changes. */
#include "sched-core/plan/layout.h"

#include <string.h>

/* Only the lanes that look best at a glance are priced. */
#define N_CANDIDATES 8
/* Of tasks times agents, in one layout. */
#define MAX_PAIRS 4000000
/* With this chance of losing the machine, starting after its outage is priced too. */
#define RISKY 0.25F
/* Of the price of lateness, as shares of the horizon. */
#define HINGE_PLACE 0.9F
#define HINGE_WIDTH 0.23F
/* A share of the job's work wasted is as bad as that share, times this, of its time lost. */
#define WASTE_WEIGHT 0.1F
/* Work also takes lanes from other tasks, as far as those decide the end. */
#define CROWDING_WEIGHT 5.0F

static bool may_take(const struct layout *layout, struct task *task, const struct row *row, bool is_copy)
{
    return !sc_attempt_find(task, row->agent) && !sc_task_shuns(layout->planner, task, row->agent) &&
           !(is_copy && layout->job->is.copying == SC_COPY_SEALED &&
             layout->planner->agents[row->agent].is.is_open);
}

static float fetch_s_of(const struct layout *layout, const struct task *task, const struct row *row)
{
    const struct sc_planner *planner = layout->planner;
    return task->is.input_bytes > SC_NOTABLE_BYTES
               ? sc_fit_of(planner, task->job, sc_task_slot(planner, task), row->agent).fetch_s
               : row->fetch_s;
}

/* Returns how many it found, the best first. */
static int shortlist(const struct layout *layout, struct task *task, float work_s, bool is_copy,
                     struct row **out_rows)
{
    float ends_s[N_CANDIDATES];
    int count = 0;

    for (struct row *row = layout->planner->rows; row < layout->planner->rows + layout->n_rows; row++) {
        float end_s = fmaxf(row->free_s, *layout->next_turn_s) + work_s * row->slowness;
        if (count == N_CANDIDATES && end_s >= ends_s[count - 1] && row->agent != task->is.preferred_agent)
            continue;
        end_s = row->agent == task->is.preferred_agent ? 0 : end_s + fetch_s_of(layout, task, row);
        if ((count == N_CANDIDATES && end_s >= ends_s[count - 1]) || !may_take(layout, task, row, is_copy))
            continue;

        int i = count < N_CANDIDATES ? count++ : count - 1;
        for (; i > 0 && ends_s[i - 1] > end_s; i--) {
            ends_s[i] = ends_s[i - 1];
            out_rows[i] = out_rows[i - 1];
        }
        ends_s[i] = end_s;
        out_rows[i] = row;
    }
    layout->planner->budget -= layout->n_rows * (task->is.input_bytes > SC_NOTABLE_BYTES ? 50.0 : 2.0);
    return count;
}

/* Prices the task with one more attempt than the `count` in `odds`. */
static void price(const struct layout *layout, const struct task *task, const struct sc_odds **odds,
                  int count, float work_s, struct place *place)
{
    struct sc_planner *planner = layout->planner;
    const struct row *row = place->row;
    /* Fetching is work that a lost attempt loses too. */
    float own_s = work_s + fetch_s_of(layout, task, row) * row->speed;

    sc_odds_init(&place->odds, planner, layout->job,
                 (struct sc_try){&planner->agents[row->agent], row->speed, place->start_s, own_s, work_s});
    odds[count] = &place->odds;
    place->verdict = sc_odds_judge(odds, count + 1, work_s, &layout->prices);
    planner->budget -= 300 << 2 * count;
}

void sc_place_find(const struct layout *layout, struct task *task, const struct sc_odds **odds, int count,
                   float work_s, struct place *out_best)
{
    struct row *rows[N_CANDIDATES];
    int n_rows = shortlist(layout, task, work_s, count > 0, rows);

    out_best->row = NULL;
    for (int i = 0; i < n_rows; i++) {
        struct place place = {rows[i], sc_lanes_start_s(layout, rows[i])};
        float soonest_s = place.start_s + work_s / rows[i]->speed;
        if (!count && out_best->row &&
            sc_price_of_time(&layout->prices, soonest_s) + layout->prices.work * work_s >=
                out_best->verdict.price)
            continue;
        for (int tries = 0; tries < 2; tries++) {
            price(layout, task, odds, count, work_s, &place);
            if (!out_best->row || place.verdict.price < out_best->verdict.price)
                *out_best = place;
            if (count || place.odds.p_failure < RISKY)
                break;
            place.is_reopened = true;
            place.start_s = fmaxf(rows[i]->reopened_s,
                                  sc_next_on_s(layout->planner, &layout->planner->agents[rows[i]->agent],
                                               place.odds.failure_s + SC_REOPEN_S));
        }
        if (rows[i]->agent == task->is.preferred_agent && rows[i]->n_free)
            return;
    }
}

static void place_waiting(struct layout *layout, struct task *task)
{
    const struct sc_odds *odds[1];
    struct place place;

    sc_place_find(layout, task, odds, 0, sc_guess_cost_s(layout->planner, task) - task->is.saved_s, &place);
    if (!place.row)
        return;
    layout->end_s = fmaxf(layout->end_s, place.verdict.end_s);
    sc_lanes_occupy(layout, task, &place);
}

static struct sc_prices prices_of(const struct sc_planner *planner, const struct job *job)
{
    const struct survey *survey = &job->survey;
    float horizon_s = fmaxf(survey->horizon_s, 1e-3F), width_s = HINGE_WIDTH * horizon_s;
    float waste = WASTE_WEIGHT * ((float)(planner->now_s - job->opened_s) + horizon_s) /
                  ((float)job->done_s + survey->work_s + 1e-6F);
    float others = fminf((float)(job->n_ready + job->n_held - 1) / (float)survey->n_lanes, 1);
    float crowding = survey->fluid_s / horizon_s;

    return (struct sc_prices){HINGE_PLACE * horizon_s, width_s,
                              waste + CROWDING_WEIGHT * others * crowding * crowding * horizon_s /
                                          sc_survey_supply_s(survey, horizon_s)};
}

void sc_layout(struct sc_planner *planner, struct job *job, bool starts, struct sc_chart *chart,
               float *out_end_s)
{
    struct task *waiting = starts ? sc_ladder_heaviest(planner, job->ready, INFINITY) : NULL;
    struct task *running = sc_ladder_heaviest(planner, job->held, INFINITY);
    uint32_t most = job->is.max_running ? job->is.max_running : UINT32_MAX;
    float turns_s[SC_MAX_TURNS];
    struct layout layout = {planner,
                            job,
                            prices_of(planner, job),
                            .n_allowed = most > job->n_attempts ? most - job->n_attempts : 0,
                            .orders = !out_end_s,
                            .chart = chart,
                            .turns_s = turns_s,
                            .next_turn_s = turns_s,
                            .n_turns = out_end_s && most <= SC_MAX_TURNS ? most : 0};

    memset(turns_s, 0, (layout.n_turns ? layout.n_turns : 1) * sizeof *turns_s);
    for (uint32_t slot = 0; (waiting || running) && slot < planner->n_agents; slot++)
        sc_lanes_add_row(&layout, slot, waiting ? waiting : running);
    for (uint32_t pairs = 0; pairs < MAX_PAIRS; pairs += layout.n_rows) {
        if (layout.orders && !layout.n_free)
            waiting = NULL;
        if (running && (!waiting || running->weight >= waiting->weight)) {
            if (!layout.orders || layout.n_free || running->n_attempts > 1)
                sc_copies_review(&layout, running);
            running = sc_ladder_next(planner, job->held, running);
        } else if (waiting) {
            place_waiting(&layout, waiting);
            waiting = sc_ladder_next(planner, job->ready, waiting);
        } else {
            break;
        }
    }
    if (out_end_s)
        *out_end_s = layout.end_s;
}
