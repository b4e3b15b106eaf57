/* A job's task costs: learning them from results, and pricing the window.
 *
 * The estimator runs on the loop, so it lives on an allowance of time. When that is spent, results are not
 * learned from and tasks wait for their prices. */
#include "base/clock.h"
#include "coordinator/peers/agent.h"
#include "coordinator/queue/queue.h"

#define ALLOWANCE_SHARE 0.05
#define ALLOWANCE_MAX_S 0.02
/* Pricing leaves this much to learning. */
#define LEARNING_RESERVE_S 0.005
#define PRICING_PAUSE_MS 100

/* The order of tasks this short does not matter, and the planner's mean gives their time left. */
#define BRIEF_S 0.02
#define BRIEF_AFTER_TASKS 16
#define BRIEF_SAMPLING 256

enum {
    PLACE_COMMAND,
    PLACE_INPUT_BYTES,
    PLACE_FIRST_VALUE
};

static double allowance_s(struct coord_pool *pool)
{
    int64_t now_mono_ns = base_mono_ns();
    double earned_s = ALLOWANCE_SHARE * (double)(now_mono_ns - pool->allowance_mono_ns) / 1e9;

    pool->allowance_mono_ns = now_mono_ns;
    pool->allowance_s = MIN(pool->allowance_s + earned_s, ALLOWANCE_MAX_S);
    return pool->allowance_s;
}

/* Charges the time since allowance_s(). */
static void spend(struct coord_pool *pool)
{
    pool->allowance_s -= base_seconds_since(pool->allowance_mono_ns);
}

static struct sc_cost_model *model_of(const struct coord_job *job)
{
    return job->costs.program && job->costs.program->is_loaded ? &job->costs.program->model : NULL;
}

static bool is_brief(const struct coord_job *job)
{
    return job->costs.n_timed >= BRIEF_AFTER_TASKS &&
           job->costs.timed_s < BRIEF_S * (double)job->costs.n_timed;
}

static struct sc_cost_agent benchmark_of(const struct coord_agent *agent)
{
    const msg_Speed *speed = &agent->facts.speed;
    return (struct sc_cost_agent){
        agent->who.id, agent->facts.index, {speed->integer, speed->floating, speed->memory}};
}

float coord_cost_speed(const struct coord_job *job, const struct coord_agent *agent)
{
    struct sc_cost_agent benchmark = benchmark_of(agent);
    return model_of(job) && !is_brief(job) ? sc_cost_speed(model_of(job), &benchmark) : benchmark.index;
}

static void set_value(struct sc_cost_task *values, size_t place, struct bytes value)
{
    g_autofree char *text = bytes_to_text(value);
    char *end;
    double number = g_ascii_strtod(text, &end);

    if (end > text && !*end)
        sc_cost_task_set_number(values, place, number);
    else if (value.size)
        sc_cost_task_set_category(values, place, value.data, value.size);
}

static struct sc_cost_task values_of(const struct coord_task *task)
{
    struct sc_cost_task values = task->job->costs.shared_values;
    struct bytes payload = task->task.payload, value;

    sc_cost_task_set_number(&values, PLACE_INPUT_BYTES, task->cargo.all_bytes);
    for (size_t place = PLACE_FIRST_VALUE; place < SC_COST_VALUES && wire_payload_next(&payload, &value);
         place++)
        set_value(&values, place, value);
    return values;
}

/* ---- Pricing */

bool coord_cost_price(struct coord_task *task)
{
    struct coord_job *job = task->job;
    const struct sc_cost_model *model = model_of(job);

    if (coord_stated_s(&task->task.traits) > 0 || !model || !model->n_samples || is_brief(job) ||
        task->price_round == job->costs.round)
        return false;
    if (allowance_s(job->pool) < LEARNING_RESERVE_S) {
        wire_timer_start(job->pool->loop, &job->costs.reprice, PRICING_PAUSE_MS);
        return false;
    }

    struct sc_cost_task values = values_of(task);
    task->predicted_s = sc_cost_predict(model, &values).cost_s;
    task->price_round = job->costs.round;
    spend(job->pool);
    return true;
}

static void reprice(void *context)
{
    struct coord_job *job = context;
    GHashTableIter tasks;

    g_hash_table_iter_init(&tasks, job->tasks);
    for (struct coord_task *task; g_hash_table_iter_next(&tasks, NULL, (void **)&task);) {
        if (task->state == COORD_TASK_ENDING || task->price_round == job->costs.round)
            continue;
        if (coord_cost_price(task)) {
            allowance_s(job->pool);
            coord_plan_task(task, SC_TASK_SET);
            spend(job->pool);
        } else if (job->pool->allowance_s < LEARNING_RESERVE_S) {
            wire_timer_start(job->pool->loop, &job->costs.reprice, PRICING_PAUSE_MS);
            return;
        }
    }
}

void coord_cost_open(struct coord_job *job)
{
    if (job->costs.round)
        return;

    /* Other options, another folder or more cores make the same program cost something else. */
    g_autoptr(GString) command = bytes_copy(job->spec.words);
    bytes_append(command, job->spec.folder);
    g_string_append_printf(command, " %u", job->spec.shape.cores);
    /* Nothing can be learned from a plugin's bytes. */
    job->costs.program = job->spec.kind == msg_TASK_OPAQUE ? NULL : coord_program_acquire(job);
    job->costs.round = 1;
    job->costs.reprice = (struct wire_timer){reprice, job};
    sc_cost_task_set_category(&job->costs.shared_values, PLACE_COMMAND, command->str, command->len);
}

void coord_cost_close(struct coord_job *job)
{
    wire_timer_stop(&job->costs.reprice);
    if (job->costs.program)
        coord_program_release(job->costs.program);
}

/* ---- Learning */

void coord_cost_learn(const struct coord_task *task, const struct coord_agent *agent, float run_s)
{
    struct coord_job *job = task->job;
    struct coord_costs *costs = &job->costs;
    struct sc_cost_model *model = model_of(job);

    if (!costs->round || !(run_s > 0 && run_s < SC_COST_MAX_S))
        return;

    double cost_s = run_s * coord_cost_speed(job, agent);
    costs->n_timed++;
    costs->timed_s += cost_s;
    if (!model || (is_brief(job) && costs->n_timed % BRIEF_SAMPLING) || allowance_s(job->pool) <= 0)
        return;

    struct sc_cost_task values = values_of(task);
    struct sc_cost_agent benchmark = benchmark_of(agent);
    sc_cost_learn_run(model, &values, &benchmark, run_s);
    spend(job->pool);
    coord_program_changed(costs->program);
    /* After each of the first few results, and then whenever they have grown by a quarter. */
    if (costs->n_timed >= costs->next_round_at && !is_brief(job)) {
        costs->next_round_at = costs->n_timed + costs->n_timed / 4;
        costs->round++;
        wire_timer_start(job->pool->loop, &costs->reprice, 0);
    }
}
