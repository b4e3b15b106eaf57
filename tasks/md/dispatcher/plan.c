/* The shape of a round: one task that takes many steps with the whole box, or one step whose pairs are shared
 * among cores by their speed. A model of both says which is faster, and each round's times correct it. */
#include <math.h>

#include "tasks/md/dispatcher/dispatcher.h"

/* Seconds on the reference core, from `scripts/bench md_melt md_pairs` and that machine's index. */
#define STEP_ATOM_S 10e-9
#define SORT_ATOM_S 64e-9
#define PLAIN_PAIR_S 1.1e-9
#define MIXED_PAIR_S 1.6e-9
#define DAMPED_PAIR_S 3.2e-9
#define COULOMB_PAIR_S 0.32e-9
#define STEP_S 1e-6

/* What a round costs beside its tasks, whose data travel as files: split=always against split=never. */
#define ROUND_S 7e-3
#define BYTE_S 7e-9

#define WHOLE_TASK_S 4.0
#define MAX_TASK_STEPS 100000
/* Shares must promise this much of the whole box's time at most, so that an error in the model costs nothing.
 */
#define WORTH_SHARING 0.85

static double pairs_cost_s(const struct md_system *system)
{
    double n = system->n_atoms, all = n * (n - 1) / 2;
    double near = all * 4 / 3 * M_PI * pow(system->cutoff / system->box, 3);

    if (system->coulomb == MD_COULOMB_DSF)
        return near * DAMPED_PAIR_S;
    return near * (md_system_is_plain(system) ? PLAIN_PAIR_S : MIXED_PAIR_S) +
           (system->coulomb == MD_COULOMB_ALL ? all * COULOMB_PAIR_S : 0);
}

static double step_cost_s(const struct md_system *system)
{
    double atom_s = system->coulomb == MD_COULOMB_ALL ? SORT_ATOM_S : STEP_ATOM_S;
    return STEP_S + system->n_atoms * atom_s + pairs_cost_s(system);
}

static double share_cost_s(const struct md_system *system, double share)
{
    return STEP_S + system->n_atoms * SORT_ATOM_S + share * pairs_cost_s(system);
}

static double traffic_s(const struct md_system *system, size_t n_shares)
{
    size_t n = system->n_atoms;
    return ROUND_S + BYTE_S * (n_shares ? n_shares * (md_system_share_size(n) + md_vectors_size(n))
                                        : md_system_motion_size(n) + 2 * md_vectors_size(n));
}

/* By the model alone, so that the lists are rebuilt at the same steps, and the digits agree, in every run. */
static int64_t whole_task_steps(const struct md_system *system)
{
    double task_s = fmax(WHOLE_TASK_S, 20 * traffic_s(system, 0));
    double steps = fmin(ceil(task_s / step_cost_s(system)), MAX_TASK_STEPS);
    int64_t left = system->steps - system->clock.step + 1; /* the last step needs its forces too */

    return left < 1.25 * steps ? left : (int64_t)steps;
}

static double first_known(double pace, double other)
{
    return pace > 0 ? pace : other > 0 ? other : 1;
}

/* The number of the fastest cores that should share a step, or 0 for the whole box on one. */
static size_t choose_shares(const struct fallow_job *job)
{
    const struct md_state *state = job->state;
    const struct md_system *system = &state->system;
    const struct md_plan *plan = &state->plan;
    double traffic_pace = first_known(plan->traffic_pace, 1), speed = job->cores[0].speed;
    double whole_s = first_known(plan->whole_pace, plan->share_pace) * step_cost_s(system) / speed +
                     traffic_pace * traffic_s(system, 0) / whole_task_steps(system);
    double best_s = WORTH_SHARING * whole_s;
    size_t best = 0;

    if (plan->split != MD_SPLIT_AUTO)
        return plan->split == MD_SPLIT_ALWAYS ? job->n_cores : 0;
    for (size_t n = 2; n <= job->n_cores; n++) {
        double slowest = job->cores[n - 1].speed;
        speed += slowest;
        double run_s = share_cost_s(system, slowest / speed) / slowest;
        double round_s =
            first_known(plan->share_pace, plan->whole_pace) * run_s + traffic_pace * traffic_s(system, n);
        if (round_s < best_s) {
            best_s = round_s;
            best = n;
        }
    }
    return best;
}

static void emit_shares(struct fallow_job *job, struct md_system *system, struct md_plan *plan)
{
    double total = 0, before = 0;

    for (size_t c = 0; c < plan->n_shares; c++)
        total += job->cores[c].speed;
    for (size_t c = 0; c < plan->n_shares; c++) {
        const struct fallow_core *core = &job->cores[c];
        double cost_s = share_cost_s(system, core->speed / total);

        system->order = (struct md_order){.from = before / total, .to = (before + core->speed) / total};
        before += core->speed;
        job->emit(job, system, md_system_share_size(system->n_atoms), cost_s, core->agent);
        plan->expected_s = fmax(plan->expected_s, cost_s / core->speed);
    }
}

void md_plan_emit(struct fallow_job *job)
{
    struct md_state *state = job->state;
    struct md_system *system = &state->system;
    struct md_plan *plan = &state->plan;

    plan->n_shares = choose_shares(job);
    plan->n_steps = plan->n_shares ? 1 : whole_task_steps(system);
    plan->expected_s = plan->longest_run_s = 0;
    if (plan->n_shares) {
        emit_shares(job, system, plan);
    } else {
        double cost_s = plan->n_steps * step_cost_s(system);
        system->order = (struct md_order){.n_steps = plan->n_steps};
        job->emit(job, system, md_system_motion_size(system->n_atoms), cost_s, job->cores[0].agent);
        plan->expected_s = cost_s / job->cores[0].speed;
    }
    job->progress(job, (double)(system->clock.step + plan->n_steps) / (system->steps + 1));
}

/* One round moves a pace by a factor of 2 at most: it may have lost an agent, or have had to start one. */
static void follow(double *pace, double measured)
{
    double last = first_known(*pace, 1);
    *pace = last * sqrt(fmin(fmax(measured / last, 0.25), 4));
}

void md_plan_learn(struct fallow_job *job)
{
    struct md_state *state = job->state;
    struct md_plan *plan = &state->plan;
    double *pace = plan->n_shares ? &plan->share_pace : &plan->whole_pace;
    double measured = plan->longest_run_s / plan->expected_s;

    if (!(measured > 0 && isfinite(measured)))
        return;
    if (*pace == 0)
        *pace = measured;
    follow(pace, measured);
    if (job->last_round_s > 0)
        follow(&plan->traffic_pace,
               (job->last_round_s - plan->longest_run_s) / traffic_s(&state->system, plan->n_shares));
    /* Bad news of shares fades, so that they are tried again some day. */
    if (!plan->n_shares && plan->share_pace > plan->whole_pace)
        plan->share_pace += 0.05 * (plan->whole_pace - plan->share_pace);
}
