/* Between the pool and the planner: puts agents, jobs and tasks in its terms, and runs it. */
#include <math.h>

#include "base/clock.h"
#include "coordinator/neighbours/neighbour.h"
#include "coordinator/peers/agent.h"
#include "coordinator/peers/match.h"
#include "coordinator/queue/blame.h"
#include "coordinator/queue/queue.h"

/* Decisions made before the loop gets a turn. */
#define PLAN_STEP 4096

static double now_s(void)
{
    return (double)base_mono_ns() / NS_PER_S;
}

struct sc_planner *coord_planner(const struct coord_pool *pool)
{
    sc_planner_apply(pool->planner, &(struct sc_event){SC_TIME, .now_s = now_s()});
    return pool->planner;
}

void coord_plan_event(struct coord_pool *pool, const struct sc_event *event)
{
    sc_planner_apply(coord_planner(pool), event);
    pool->n_events++;
    wire_timer_start(pool->loop, &pool->plan, 0);
}

static void run_planner(void *context)
{
    struct coord_pool *pool = context;
    struct sc_planner *planner = coord_planner(pool);
    struct sc_action action;
    int n_actions = 0;

    for (; n_actions < PLAN_STEP && sc_planner_next(planner, &action); n_actions++)
        coord_task_carry_out(pool, &action);

    double rest_s = n_actions == PLAN_STEP ? 0 : sc_planner_wake_s(planner) - now_s();
    if (rest_s < INFINITY)
        wire_timer_start(pool->loop, &pool->plan, (int64_t)(1000 * fmax(rest_s, 0)) + 1);
    coord_job_fill_windows(pool);
    if (n_actions < PLAN_STEP)
        coord_neighbours_review(pool);
}

static struct sc_fit fit_of(void *context, uint32_t job_slot, uint32_t task_slot, uint32_t agent_slot)
{
    const struct coord_pool *pool = context;
    const struct coord_job *job = coord_slot_item(&pool->job_slots, job_slot);
    const struct coord_agent *agent = coord_slot_item(&pool->agent_slots, agent_slot);
    const struct coord_task *task =
        task_slot == SC_NONE ? NULL : coord_slot_item(&pool->task_slots, task_slot);

    return (struct sc_fit){coord_cost_speed(job, agent),
                           coord_cargo_fetch_s(&job->cargo, agent) +
                               (task ? coord_cargo_fetch_s(&task->cargo, agent) : 0)};
}

void coord_plan_init(struct coord_pool *pool)
{
    struct sc_planner_setup setup = {COORD_MAX_AGENTS, COORD_MAX_USERS,           COORD_MAX_JOBS,
                                     COORD_MAX_TASKS,  .is_remote = true,         .fit = fit_of,
                                     .context = pool,  .shuns = coord_blame_shuns};

    pool->planner = sc_planner_init(g_malloc(sc_planner_bytes(&setup)), &setup);
    pool->plan = (struct wire_timer){run_planner, pool};
}

/* ---- In the planner's terms */

static uint32_t mib_of(uint64_t size_bytes)
{
    return (uint32_t)MIN(size_bytes / MIB, INT32_MAX);
}

static struct sc_shape shape_of(msg_Shape shape)
{
    return (struct sc_shape){shape.cores, mib_of(shape.memory_bytes), mib_of(shape.disk_bytes)};
}

void coord_plan_job(const struct coord_job *job, enum sc_event_kind kind)
{
    static const enum sc_copying copyings[] = {SC_COPY_SEALED, SC_COPY_ANYWHERE, SC_COPY_NEVER};
    const msg_JobSpec *spec = &job->spec;
    const msg_JobStatus *status = &job->status;
    uint64_t n_shown = status->done + status->failed + g_hash_table_size(job->tasks);
    struct sc_job is = {
        .user = job->user,
        .priority = spec->priority,
        .max_running = spec->max_running,
        .copying = spec->in_place ? SC_RUN_ONCE : copyings[spec->copying],
        .needs = {spec->needs.features, spec->needs.libc},
        .barred = job->bars.agents,
        .doubt = SC_STATED_DOUBT,
        .resumes = spec->has_saves,
        .may_travel = spec->may_travel && !spec->has_mpi && !spec->site.folders.size,
        .ranks = spec->mpi.ranks,
        .rank_shape = shape_of(wire_task_shape(spec, &(msg_Traits){0})),
        .limit_s = spec->shape.time_s,
        .n_unshown = MIN(status->tasks - MIN(n_shown, status->tasks),
                         status->tasks - MIN(job->next_task, status->tasks)),
        .is_held = !status->id || status->held || status->awaiting,
        /* Reordering gains nothing one at a time, and would hold back a long job's ordered output. */
        .in_order = spec->max_running == 1 ||
                    (spec->keep_order && spec->kind != msg_TASK_OPAQUE && job->next_task < status->tasks),
    };
    double unshown_s = job->costs.mean_stated_s * (double)status->tasks - job->costs.shown_stated_s;

    /* Its own pool has more, and has weighed when each should start. */
    is.n_unshown += job->loan != NULL;
    is.is_held |= job->pace == COORD_PACE_STOPPED;
    if (job->pace != COORD_PACE_FREE) {
        is.max_running = 1;
        is.in_order = true;
    }
    is.is_held |= coord_job_is_halting(job);
    is.unshown_cost_s = is.n_unshown && unshown_s > 0 ? (float)(unshown_s / (double)is.n_unshown) : 0;
    coord_plan_event(job->pool, &(struct sc_event){kind, .job = job->slot, .job_is = is});
}

void coord_plan_task(const struct coord_task *task, enum sc_event_kind kind)
{
    const struct coord_job *job = task->job;
    uint32_t alias = task->task.traits.preferred_agent;
    const struct coord_agent *preferred =
        alias ? coord_agent_find(job->pool, coord_alias_id(job->pool, job->status.id, alias)) : NULL;
    float stated_s = coord_stated_s(&task->task.traits);
    struct sc_task is = {
        .number = task->task.attempt.task,
        .cost_s = stated_s > 0 ? stated_s : task->predicted_s,
        .input_bytes = (float)task->cargo.all_bytes,
        .saved_s = task->task.saved_s,
        .shape = shape_of(wire_task_shape(&job->spec, &task->task.traits)),
        .preferred_agent = preferred ? preferred->slot : SC_NONE,
        .is_single = task->has_failed,
        .is_learned = stated_s == 0,
        .is_picky = task->record && !task->takes_any,
    };

    is.shape.cores = MIN(is.shape.cores, WIRE_MAX_CORES);
    coord_plan_event(job->pool,
                     &(struct sc_event){kind, .job = job->slot, .task = task->slot, .task_is = is});
}

void coord_plan_agent(const struct coord_agent *agent, bool is_on)
{
    const msg_Facts *facts = &agent->facts;
    const msg_Outlook *outlook = &agent->outlook;
    bool is_personal = agent->who.user;
    struct sc_agent is = {
        .most = shape_of(coord_match_most(&agent->who, facts)),
        .platform = {facts->platform.features, facts->platform.libc},
        .index = facts->index,
        .only_user = is_personal ? agent->who.user : SC_NONE,
        .site = facts->mpi.site,
        .trip_s = agent->trip_s,
        .is_off = !is_on,
        .is_open = is_personal,
        .is_foreign = agent->who.role == msg_ROLE_POOL,
        .is_closed = agent->service != msg_SERVICE_IN,
    };

    is.free = shape_of((msg_Shape){MIN(outlook->free_cores, facts->cores),
                                   outlook->memory_bytes ? outlook->memory_bytes : UINT64_MAX,
                                   outlook->disk_bytes ? outlook->disk_bytes : UINT64_MAX});
    is.free.cores = agent->health.is_quarantined ? 0 : is.free.cores;
    is.free.memory_mib = MIN(is.free.memory_mib, is.most.memory_mib);
    is.free.disk_mib = MIN(is.free.disk_mib, is.most.disk_mib);
    coord_plan_event(agent->pool, &(struct sc_event){SC_AGENT_SET, agent->slot, .agent_is = is});
}

void coord_plan_forecast(const struct coord_agent *agent, const msg_Forecast *forecast)
{
    const uint8_t *bytes = forecast->steps.data;
    struct sc_step steps[SC_WEEK_SLOTS];
    /* It starts within a slot, whatever the agent's clock says. */
    double start_s = now_s() + CLAMP((double)forecast->start_unix_s - base_unix_s(), 0, SC_SLOT_S);

    for (struct sc_step *step = steps; step < steps + SC_WEEK_SLOTS; step++, bytes += 3)
        *step =
            (struct sc_step){1 - sc_free_of(bytes[0]), 1 - sc_free_of(bytes[1]), 1 - sc_free_of(bytes[2])};
    coord_plan_event(agent->pool, &(struct sc_event){SC_FORECAST, agent->slot,
                                                     .outlook = {start_s, SC_WEEK_SLOTS, steps}});
}
