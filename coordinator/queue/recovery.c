/* After a restart, tasks may still be running on the agents that were there before it. The jobs of that time
 * start nothing until all of those have reported, or have had their time to. */
#include "coordinator/peers/agent.h"
#include "coordinator/queue/queue.h"

/* An agent that holds attempts dials at least twice a second. */
#define RECOVERY_MS 2500

struct absence {
    struct coord_request request;
    uint32_t agent_id;
};

static void store_absence(struct coord_request *request, struct coord_store *store)
{
    coord_store_set_present(store, ((struct absence *)request)->agent_id, false);
}

void coord_recovery_note_absent(struct coord_pool *pool, uint32_t agent_id)
{
    struct absence *absence = coord_request_new(sizeof *absence, pool, NULL, NULL);

    absence->agent_id = agent_id;
    coord_request_submit(&absence->request, store_absence, NULL);
}

static gboolean give_up_on(void *agent_id, void *unused, void *pool)
{
    coord_recovery_note_absent(pool, GPOINTER_TO_UINT(agent_id));
    return TRUE;
}

static void end_recovery(void *context)
{
    struct coord_pool *pool = context;

    g_hash_table_foreach_remove(pool->awaited, give_up_on, pool);
    pool->last_recovering_job = 0;
    coord_control_review_waiters(pool, 0);
    coord_job_fill_windows(pool);
}

void coord_recovery_note_back(struct coord_pool *pool, uint32_t agent_id)
{
    if (g_hash_table_remove(pool->awaited, GUINT_TO_POINTER(agent_id)) && !g_hash_table_size(pool->awaited))
        wire_timer_start(pool->loop, &pool->recovered, 0);
}

void coord_recovery_start(struct coord_pool *pool)
{
    pool->awaited = g_hash_table_new(NULL, NULL);
    coord_store_get_present(&pool->store, pool->awaited);
    pool->recovered = (struct wire_timer){end_recovery, pool};
    wire_timer_start(pool->loop, &pool->recovered, g_hash_table_size(pool->awaited) ? RECOVERY_MS : 0);
}
