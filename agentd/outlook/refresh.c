#include "agentd/outlook/refresh.h"

#include <glib.h>

#define MARKED_LOAD 0.25F
/* A shorter change is a passing one. */
#define SETTLE_S 30
#define INTERVAL_S 60

int64_t agent_refresh_wait_s(struct agent_refresh *refresh, int64_t now_s, float load)
{
    if (!refresh->differs)
        refresh->differs_since_s = now_s;
    refresh->differs = ABS(load - refresh->told_load) >= MARKED_LOAD;
    if (!refresh->differs)
        return AGENT_REFRESH_NEVER;

    int64_t due_s = MAX(refresh->differs_since_s + SETTLE_S, refresh->told_s + INTERVAL_S);
    return MAX(due_s - now_s, 0);
}
