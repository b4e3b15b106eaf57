/* Smirnov's planner. With several agents free, the heaviest tasks go to them in the way whose latest finish
 * is earliest. One freed agent takes the task closest to its mean time. Both pass over pairs that miss a
 * reliability threshold. The paper gives no figure for it, and does not say what happens if every pair
 * misses: here it is then lowered, so that no task waits for ever. */
#include "sched-core/plan/paper.h"

#include "sched-core/plan/odds.h"

#define MAX_TASKS_SEEN 2048
#define N_THRESHOLDS 3
static const float thresholds[N_THRESHOLDS] = {0.8F, 0.4F, 0};

/* Each row is added along the alternating path whose largest time is least, found as Dijkstra would. */
void sc_bottleneck_assign(const float (*times_s)[SC_PAPER_MAX], int n_rows, int n_columns, int16_t *out_rows)
{
    for (int column = 0; column < n_columns; column++)
        out_rows[column] = -1;

    for (int new_row = 0; new_row < n_rows; new_row++) {
        float worst_s[SC_PAPER_MAX];
        int16_t before[SC_PAPER_MAX];
        bool is_reached[SC_PAPER_MAX] = {false};
        int column = -1;

        do {
            int row = column < 0 ? new_row : out_rows[column], next = -1;
            for (int other = 0; other < n_columns; other++) {
                if (is_reached[other])
                    continue;
                float time_s = column < 0 ? times_s[row][other] : fmaxf(times_s[row][other], worst_s[column]);
                if (column < 0 || time_s < worst_s[other]) {
                    worst_s[other] = time_s;
                    before[other] = (int16_t)column;
                }
                next = worst_s[other] < (next < 0 ? INFINITY : worst_s[next]) ? other : next;
            }
            column = next;
            if (column >= 0)
                is_reached[column] = true;
        } while (column >= 0 && out_rows[column] >= 0);

        for (; column >= 0; column = before[column])
            out_rows[column] = (int16_t)(before[column] < 0 ? new_row : out_rows[before[column]]);
    }
}

/* Infinite if the agent is not reliable enough for the task. */
static float time_s_of(const struct sc_planner *planner, const struct task *task, uint32_t slot,
                       float threshold)
{
    const struct agent *agent = &planner->agents[slot];
    struct sc_run run = sc_agent_run(planner, agent, sc_guess_cost_s(planner, task) / agent->is.index);

    return 1 - run.p_failure >= threshold ? run.duration_s : INFINITY;
}

static void order_several(struct sc_planner *planner, const struct job *job, const uint32_t *agents,
                          int n_agents, float threshold)
{
    uint32_t tasks[SC_PAPER_MAX];
    int16_t rows[SC_PAPER_MAX];
    int n_tasks = 0, n_seen = 0;

    SC_FOR_TASKS (task, planner, job->ready) {
        bool has_agent = false;
        for (int i = 0; i < n_agents; i++)
            has_agent |=
                (planner->times_s[n_tasks][i] = time_s_of(planner, task, agents[i], threshold)) < INFINITY;
        tasks[n_tasks] = sc_task_slot(planner, task);
        n_tasks += has_agent;
        if (n_tasks == n_agents || (n_seen += n_agents) > MAX_TASKS_SEEN * 8)
            break;
    }
    sc_bottleneck_assign((const float(*)[SC_PAPER_MAX])planner->times_s, n_tasks, n_agents, rows);
    for (int i = 0; i < n_agents; i++)
        if (rows[i] >= 0)
            sc_order(planner, SC_ASSIGN, tasks[rows[i]], agents[i]);
}

static void order_one(struct sc_planner *planner, const struct job *job, uint32_t slot, float threshold)
{
    const struct agent *agent = &planner->agents[slot];
    float mean_s = agent->n_timed && agent->timed_job == sc_job_slot(planner, job)
                       ? agent->mean_run_s
                       : sc_guess_waiting_s(job) / ((float)job->n_ready * agent->is.index);
    float best_gap_s = INFINITY;
    uint32_t best = SC_NONE;
    int n_seen = 0;

    SC_FOR_TASKS (task, planner, job->ready) {
        float time_s = time_s_of(planner, task, slot, threshold);
        if (fabsf(time_s - mean_s) < best_gap_s) {
            best_gap_s = fabsf(time_s - mean_s);
            best = sc_task_slot(planner, task);
        }
        /* Lighter tasks end sooner still. */
        if (time_s <= mean_s || (++n_seen > MAX_TASKS_SEEN && best != SC_NONE))
            break;
    }
    if (best != SC_NONE)
        sc_order(planner, SC_ASSIGN, best, slot);
}

void sc_paper_order(struct sc_planner *planner, struct job *job)
{
    const struct task *heaviest = sc_ladder_heaviest(planner, job->ready, INFINITY);
    uint32_t agents[SC_PAPER_MAX];
    int n_agents = 0;

    for (uint32_t i = 0; i < planner->hungry[SC_IDLE].count && n_agents < SC_PAPER_MAX; i++)
        if (sc_room_admits(planner, heaviest, planner->hungry[SC_IDLE].agents[i]))
            agents[n_agents++] = planner->hungry[SC_IDLE].agents[i];
    for (int i = 0; i < N_THRESHOLDS && n_agents && !planner->n_orders; i++) {
        if (n_agents > 1)
            order_several(planner, job, agents, n_agents, thresholds[i]);
        else
            order_one(planner, job, agents[0], thresholds[i]);
    }
}
