/* The agents that are barred from a job. Those without its shared folders, or the sandbox that it needs, are
 * known by their facts, like those that run no MPI ranks. Those that lack its software say so as they hand a
 * task back, and are barred only for a while: someone may yet install it. */
#include "coordinator/peers/agent.h"
#include "coordinator/peers/match.h"
#include "coordinator/queue/queue.h"

#define BAR_MS 60000

static void set_bar(struct coord_job *job, uint32_t slot, bool is_barred)
{
    if (!job->bars.agents)
        job->bars.agents = g_malloc0(COORD_MAX_AGENTS / CHAR_BIT);
    job->bars.agents[slot / CHAR_BIT] &= ~(1U << slot % CHAR_BIT);
    job->bars.agents[slot / CHAR_BIT] |= (unsigned)is_barred << slot % CHAR_BIT;
}

static bool is_choosy(const struct coord_job *job)
{
    return job->spec.has_site || job->spec.has_mpi;
}

static void judge_site(struct coord_job *job, const struct coord_agent *agent)
{
    set_bar(job, agent->slot,
            !coord_match_has_site(job->pool, agent->who.id, &job->spec.site) ||
                (job->spec.has_mpi && !job->spec.in_place && !agent->facts.mpi.has_open_mpi));
}

static void lift(void *context)
{
    struct coord_job *job = context;
    uint8_t *earlier = job->bars.agents;

    coord_bars_init(job);
    coord_plan_job(job, SC_JOB_SET);
    g_free(earlier);
}

void coord_bars_init(struct coord_job *job)
{
    const struct coord_slots *agents = &job->pool->agent_slots;

    job->bars = (struct coord_bars){.lift = {lift, job}};
    for (uint32_t slot = 0; is_choosy(job) && slot < agents->items->len; slot++)
        if (coord_slot_item(agents, slot))
            judge_site(job, coord_slot_item(agents, slot));
}

void coord_bars_review(const struct coord_agent *agent)
{
    const struct coord_slots *jobs = &agent->pool->job_slots;

    for (uint32_t slot = 0; slot < jobs->items->len; slot++) {
        struct coord_job *job = coord_slot_item(jobs, slot);
        if (job && is_choosy(job)) {
            judge_site(job, agent);
            coord_plan_job(job, SC_JOB_SET);
        }
    }
}

/* Points the bars at that item of the spec's software, if there is one. */
static bool find_lacked(struct coord_job *job, uint32_t number)
{
    struct bytes programs = job->spec.programs, bundles = job->spec.bundles;

    for (msg_Program program; WIRE_LIST_NEXT(&programs, Program, &program);) {
        if (--number == 0) {
            job->bars.lack = (msg_Lack){program.name, .any_version = job->spec.any_version};
            return true;
        }
    }
    for (msg_Bundle bundle; WIRE_LIST_NEXT(&bundles, Bundle, &bundle);) {
        if (--number == 0) {
            job->bars.lack = (msg_Lack){bundle.path, true, job->spec.any_version};
            return true;
        }
    }
    return false;
}

void coord_bars_add(struct coord_job *job, const struct coord_agent *agent, const msg_Result *result)
{
    if (!result->is_unfit && !(result->lacked && find_lacked(job, result->lacked)))
        return;
    wire_timer_start(job->pool->loop, &job->bars.lift, BAR_MS);
    set_bar(job, agent->slot, true);
    coord_plan_job(job, SC_JOB_SET);
}

void coord_bars_fini(struct coord_bars *bars)
{
    wire_timer_stop(&bars->lift);
    g_free(bars->agents);
}
