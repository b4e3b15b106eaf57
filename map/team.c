/* Steps that do not depend on each other, spread over threads. */
#include <stdatomic.h>

#include "map/map.h"

struct team {
    map_step *step;
    void *context;
    uint32_t count;
    struct map_means means;
    atomic_uint next;
};

static void *work(void *context)
{
    struct team *team = context;

    for (uint32_t index; (index = team->next++) < team->count;) {
        struct map_means means = team->means;
        /* Seeds that merely followed each other would give related draws. */
        means.seed = (means.seed + index + 1) * 0x9e3779b97f4a7c15U;
        means.seed ^= means.seed >> 29;
        team->step(team->context, index, means);
    }
    return NULL;
}

void map_team_run(map_step *step, void *context, uint32_t count, struct map_means means)
{
    struct team team = {step, context, count, means};
    unsigned n_workers = CLAMP(count, 1, means.n_threads);
    g_autofree GThread **others = g_new(GThread *, n_workers - 1);

    team.means.n_threads = (means.n_threads + n_workers - 1) / n_workers;
    for (unsigned i = 0; i < n_workers - 1; i++)
        others[i] = g_thread_new("map", work, &team);
    work(&team);
    for (unsigned i = 0; i < n_workers - 1; i++)
        g_thread_join(others[i]);
}
