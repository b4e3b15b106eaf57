/* For things that carry their own GList node, and are in at most one queue at a time. */
#pragma once

#include <glib.h>

/* `*current` is the queue that holds `node`. NULL, there or in `to`, means none. */
static inline void base_queue_move(GList *node, GQueue **current, GQueue *to)
{
    if (*current)
        g_queue_unlink(*current, node);
    if (to)
        g_queue_push_tail_link(to, node);
    *current = to;
}
