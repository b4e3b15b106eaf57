/* Ranks often talk only within small groups. If each can have room on one machine, no placement is better. */
#include "map/map.h"

static uint32_t root_of(uint32_t *above, uint32_t vertex)
{
    while (above[vertex] != vertex)
        vertex = above[vertex] = above[above[vertex]];
    return vertex;
}

uint32_t *map_pack(const struct map_graph *graph, uint32_t room, uint32_t n_slots)
{
    g_autofree uint32_t *roots = g_new0(uint32_t, graph->n), *sizes = g_new0(uint32_t, graph->n);
    uint32_t n = graph->n;

    for (uint32_t vertex = 0; vertex < n; vertex++) {
        roots[vertex] = vertex;
        MAP_EACH_ARC (arc, graph, vertex)
            if (graph->to[arc] < vertex)
                roots[root_of(roots, graph->to[arc])] = vertex;
    }
    for (uint32_t vertex = 0; vertex < n; vertex++)
        if (++sizes[roots[vertex] = root_of(roots, vertex)] > room)
            return NULL;

    /* A machine takes the largest groups that are left, and then the smallest. */
    struct map_groups by_size = map_groups_of(sizes, n, MIN(room, n) + 1);
    g_autofree uint32_t *next_slots = g_new0(uint32_t, n);
    uint32_t low = by_size.first[1], high = n;
    for (uint32_t start = 0; low < high && start < n_slots; start += room) {
        for (uint32_t used = 0; low < high && used + sizes[by_size.members[low]] <= room;) {
            uint32_t root = by_size.members[used + sizes[by_size.members[high - 1]] <= room ? --high : low++];
            next_slots[root] = start + used;
            used += sizes[root];
        }
    }
    map_groups_fini(&by_size);
    if (low < high)
        return NULL;
    for (uint32_t vertex = 0; vertex < n; vertex++)
        roots[vertex] = next_slots[roots[vertex]]++;
    return g_steal_pointer(&roots);
}
