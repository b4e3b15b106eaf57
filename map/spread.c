/* Spreads ranks over machines of any sizes, by halving first the sites and then each site's machines. */
#include "map/map.h"

#define EFFORT 16
/* Only the choice between the result and rank order hangs on this. */
#define SITE_COST 10

/* The place nearest to the middle at which a site ends; with only one site, the middle. */
static uint32_t find_border(const struct map_machine *machines, uint32_t count)
{
    for (uint32_t step = 0; step < count / 2 + 1; step++) {
        uint32_t places[] = {count / 2 - MIN(step, count / 2 - 1), MIN(count / 2 + step, count - 1)};
        for (int i = 0; i < 2; i++)
            if (machines[places[i]].site != machines[places[i] - 1].site)
                return places[i];
    }
    return count / 2;
}

/* NOLINTNEXTLINE(misc-no-recursion): each step has fewer machines */
static uint32_t *spread(const struct map_graph *graph, const struct map_machine *machines, uint32_t count)
{
    if (count < 2)
        return g_new0(uint32_t, graph->n + 1);

    uint32_t border = find_border(machines, count), room[2] = {0};
    for (uint32_t i = 0; i < count; i++)
        room[i >= border] += machines[i].ranks;

    uint32_t *places = map_halve(graph, room, (struct map_means){1, EFFORT, 1});
    struct map_groups sides = map_groups_of(places, graph->n, 2);
    for (uint32_t side = 0; side < 2; side++) {
        struct map_graph half = map_graph_within(graph, &sides, side);
        g_autofree uint32_t *inner = spread(&half, machines + side * border, side ? count - border : border);
        for (uint32_t i = 0; i < half.n; i++)
            places[sides.members[sides.first[side] + i]] = side * border + inner[i];
        map_graph_fini(&half);
    }
    map_groups_fini(&sides);
    return places;
}

static double cost_of(const struct map_graph *graph, const struct map_machine *machines,
                      const uint32_t *places)
{
    g_autofree uint32_t *sites = g_new(uint32_t, graph->n);

    for (uint32_t rank = 0; rank < graph->n; rank++)
        sites[rank] = machines[places[rank]].site;
    return (double)map_graph_cut(graph, places) + SITE_COST * (double)map_graph_cut(graph, sites);
}

uint32_t *map_spread(const struct map_graph *graph, const struct map_machine *machines, uint32_t count)
{
    g_autofree uint32_t *in_order = g_new0(uint32_t, graph->n), *found = spread(graph, machines, count);

    for (uint32_t machine = 0, rank = 0; machine < count; machine++)
        for (uint32_t i = 0; i < machines[machine].ranks; i++)
            in_order[rank++] = machine;
    return cost_of(graph, machines, found) < cost_of(graph, machines, in_order) ? g_steal_pointer(&found)
                                                                                : g_steal_pointer(&in_order);
}
