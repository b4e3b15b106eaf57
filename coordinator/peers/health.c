/* Quarantine, for a host that fails tasks which then succeed elsewhere, and completes none in between. */
#include "base/text.h"
#include "coordinator/events.h"
#include "coordinator/peers/agent.h"
#include "coordinator/queue/queue.h"

#define MAX_CONVICTIONS 3
/* Trying a host again costs a few quick failures, so the first term is short. */
#define FIRST_TERM_S 10
#define TERM_GROWTH 4
#define LONGEST_TERM_S 3600

/* What it has failed so far no longer counts. */
static void start_spell(struct coord_agent *agent)
{
    agent->health.spell = ++agent->pool->last_spell;
}

static void end_quarantine(void *context)
{
    struct coord_agent *agent = context;

    coord_event_log(agent->pool, "trying agent %s again", agent->who.name);
    agent->health.is_quarantined = false;
    start_spell(agent);
    coord_plan_agent(agent, agent->peer != NULL);
}

void coord_health_init(struct coord_agent *agent)
{
    agent->health = (struct coord_health){.term = {end_quarantine, agent}};
    start_spell(agent);
}

void coord_health_clear(struct coord_agent *agent)
{
    agent->health.n_convictions = agent->health.term_s = 0;
    start_spell(agent);
}

void coord_health_pardon(struct coord_agent *agent)
{
    wire_timer_stop(&agent->health.term);
    agent->health.is_quarantined = false;
    coord_health_clear(agent);
}

void coord_health_convict(struct coord_agent *agent)
{
    struct coord_health *health = &agent->health;

    if (health->is_quarantined || ++health->n_convictions < MAX_CONVICTIONS)
        return;
    health->is_quarantined = true;
    health->term_s = CLAMP(TERM_GROWTH * health->term_s, FIRST_TERM_S, LONGEST_TERM_S);
    wire_timer_start(agent->pool->loop, &health->term, INT64_C(1000) * health->term_s);
    coord_plan_agent(agent, agent->peer != NULL);

    g_autofree char *term = base_text_duration(health->term_s);
    coord_event_log(agent->pool, "quarantined agent %s for %s: it fails tasks that succeed elsewhere",
                    agent->who.name, term);
}
