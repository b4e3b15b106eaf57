/* A lane is a machine's room for one task of the job. Each comes free at some time. */
#include "sched-core/plan/layout.h"

static void find_next_lane(const struct sc_planner *planner, struct row *row)
{
    const struct agent *agent = &planner->agents[row->agent];

    row->lane = 0;
    for (uint32_t lane = 1; lane < row->n_lanes; lane++)
        row->lane = agent->lanes_s[lane] < agent->lanes_s[row->lane] ? lane : row->lane;
    row->free_s = row->n_free ? 0 : sc_next_on_s(planner, agent, fmaxf(agent->lanes_s[row->lane], 1e-3F));
}

static void take_turn(struct layout *layout, float until_s)
{
    *layout->next_turn_s = layout->n_turns ? until_s : 0;
    for (float *turn_s = layout->turns_s; turn_s < layout->turns_s + layout->n_turns; turn_s++)
        layout->next_turn_s = *turn_s < *layout->next_turn_s ? turn_s : layout->next_turn_s;
}

float sc_lanes_start_s(const struct layout *layout, const struct row *row)
{
    return *layout->next_turn_s > row->free_s
               ? sc_next_on_s(layout->planner, &layout->planner->agents[row->agent], *layout->next_turn_s)
               : row->free_s;
}

void sc_layout_draw(const struct layout *layout, struct sc_bar bar)
{
    if (layout->chart && layout->chart->count < layout->chart->max_count)
        layout->chart->bars[layout->chart->count++] = bar;
}

/* Attempts fill the lanes in their order, each as many as its cores cover. */
static void fill_lanes(struct layout *layout, struct row *row)
{
    struct sc_planner *planner = layout->planner;
    struct agent *agent = &planner->agents[row->agent];
    float back_s = agent->is.is_off ? sc_odds_absence_s(planner, agent) : sc_agent_overdue_s(planner, agent);
    float first_end_s = INFINITY;
    uint32_t cores = 0, lane_cores = layout->job->shape.cores;

    for (uint32_t lane = 0; lane < row->n_lanes; lane++)
        agent->lanes_s[lane] = back_s;
    for (uint32_t id = agent->first; id != SC_NONE; id = sc_attempt_at(planner, id)->after) {
        const struct task *task = &planner->tasks[id / SC_MAX_ATTEMPTS];
        struct attempt *attempt = sc_attempt_at(planner, id);
        float end_s = sc_odds_end_s(planner, task);
        attempt->lane = cores / lane_cores % row->n_lanes;
        end_s += attempt->is_running ? 0 : agent->lanes_s[attempt->lane];
        for (uint32_t i = 0; i < task->is.shape.cores; i++, cores++) {
            float *lane_s = &agent->lanes_s[cores / lane_cores % row->n_lanes];
            *lane_s = fmaxf(*lane_s, end_s);
        }
        if (&planner->jobs[task->job] == layout->job)
            take_turn(layout, end_s);
        first_end_s = fminf(first_end_s, end_s);
        planner->budget -= 200;
    }
    /* A lane that has cores but lacks other room waits for some attempt to end. */
    for (uint32_t lane = row->n_lanes, n_free = 0; lane-- > 0;)
        if (agent->lanes_s[lane] == 0 && ++n_free > row->n_free && first_end_s < INFINITY)
            agent->lanes_s[lane] = first_end_s;
    find_next_lane(planner, row);
}

void sc_lanes_add_row(struct layout *layout, uint32_t slot, const struct task *sample)
{
    struct sc_planner *planner = layout->planner;
    const struct agent *agent = &planner->agents[slot];
    const struct job *job = layout->job;
    struct sc_shape room = agent->is.free.cores ? agent->is.free : agent->is.most;
    uint32_t n_lanes = sc_shape_count(room, (struct sc_shape){0}, job->shape);

    if (!n_lanes || !sc_agent_suits(agent, job, job->shape))
        return;

    struct row *row = &planner->rows[layout->n_rows++];
    struct sc_fit fit = sc_fit_of(planner, sample->job, SC_NONE, slot);
    float now_s = sc_curve_now_s(planner, agent), span_s = fmaxf(job->survey.horizon_s, SC_SLOT_S);
    float free_s = sc_curve_at(&agent->curve, SC_SUM_SUPPLY, now_s + span_s) -
                   sc_curve_at(&agent->curve, SC_SUM_SUPPLY, now_s);
    *row =
        (struct row){slot, n_lanes < SC_MAX_LANES ? n_lanes : SC_MAX_LANES, .speed = fit.speed,
                     .fetch_s = fit.fetch_s, .slowness = span_s / (fit.speed * fmaxf(free_s, span_s / 20))};
    if (sc_room_admits(planner, sample, slot))
        row->n_free = sc_shape_count(agent->is.free, agent->used, job->shape);
    row->n_free = row->n_free < row->n_lanes ? row->n_free : row->n_lanes;
    layout->n_free += row->n_free;
    fill_lanes(layout, row);
}

void sc_lanes_occupy(struct layout *layout, const struct task *task, const struct place *place)
{
    struct sc_planner *planner = layout->planner;
    struct row *row = place->row;
    bool starts = row->n_free && !place->is_reopened;

    sc_layout_draw(layout, (struct sc_bar){sc_task_slot(planner, task), row->agent, row->lane, place->start_s,
                                           place->odds.free_s, place->odds.p_failure, SC_BAR_PLANNED});
    take_turn(layout, place->odds.free_s);
    if (place->is_reopened) {
        row->reopened_s = place->start_s + (place->odds.free_s - place->start_s) / (float)row->n_lanes;
        return;
    }
    if (starts && layout->orders && layout->n_allowed) {
        sc_order(planner, SC_ASSIGN, sc_task_slot(planner, task), row->agent);
        layout->n_allowed--;
    }
    row->n_free -= starts;
    layout->n_free -= starts;
    planner->agents[row->agent].lanes_s[row->lane] = place->odds.free_s;
    find_next_lane(planner, row);
}
