/* The agents that lack a job's software. They say so as they hand a task back, and are then barred from the
 * job for a while: someone may yet install it. */
#include "coordinator/peers/agent.h"
#include "coordinator/queue/queue.h"

#define BAR_MS 60000

static void lift(void *context)
{
    struct coord_job *job = context;
    uint8_t *agents = g_steal_pointer(&job->bars.agents);

    coord_plan_job(job, SC_JOB_SET);
    g_free(agents);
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

void coord_bars_add(struct coord_job *job, const struct coord_agent *agent, uint32_t lacked)
{
    if (!find_lacked(job, lacked))
        return;
    if (!job->bars.agents) {
        job->bars.agents = g_malloc0(COORD_MAX_AGENTS / CHAR_BIT);
        job->bars.lift = (struct wire_timer){lift, job};
        wire_timer_start(job->pool->loop, &job->bars.lift, BAR_MS);
    }
    job->bars.agents[agent->slot / CHAR_BIT] |= 1U << agent->slot % CHAR_BIT;
    coord_plan_job(job, SC_JOB_SET);
}

void coord_bars_fini(struct coord_bars *bars)
{
    wire_timer_stop(&bars->lift);
    g_free(bars->agents);
}
