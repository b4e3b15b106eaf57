/* From the dearest level down: the ranks of a group are dealt to its parts by repeated halving, annealed, and
 * then each part is placed on its own. */
#include <math.h>

#include "map/map.h"

/* Vertices and arcs, times the effort: small graphs get more tries and slower cooling, in about the same
 * time. */
#define BUDGET 1e6F
#define MAX_EFFORT 64

/* A graph whose vertices have labels, each label's to be given numbers of its own. */
struct family {
    const struct map_graph *graph;
    struct map_groups groups;
    uint32_t *numbers;
    const struct map_level *level, *end;
    uint32_t n_parts[2]; /* while dealing: of each half */
};

/* Gives one label's vertices the numbers that its own graph got, from `base` on. Frees `numbers`. */
static void take_numbers(const struct family *family, uint32_t label, uint32_t *numbers, uint32_t base)
{
    for (uint32_t start = family->groups.first[label], i = start; i < family->groups.first[label + 1]; i++)
        family->numbers[family->groups.members[i]] = base + numbers[i - start];
    g_free(numbers);
}

/* Turns the family's numbers from labels into what `step` makes of each. */
static uint32_t *descend(struct family family, uint32_t n_labels, map_step *step, struct map_means means)
{
    family.groups = map_groups_of(family.numbers, family.graph->n, n_labels);
    map_team_run(step, &family, n_labels, means);
    map_groups_fini(&family.groups);
    return family.numbers;
}

/* ---- One level */

static map_step deal_half;

static uint32_t *deal(const struct map_graph *graph, const struct map_level *level, uint32_t n_parts,
                      struct map_means means)
{
    if (graph->n <= level->slots)
        return g_new0(uint32_t, graph->n);

    struct family family = {graph, .level = level, .n_parts = {(n_parts + 1) / 2, n_parts / 2}};
    /* Spare room is shared out among the halvings to come. */
    double stretch = pow((double)n_parts * level->slots / graph->n, 1 / ceil(log2(n_parts)));
    uint32_t room[2];
    for (int side = 0; side < 2; side++)
        room[side] = (uint32_t)fmin(ceil(stretch * graph->n * family.n_parts[side] / n_parts),
                                    family.n_parts[side] * level->slots);
    family.numbers = map_halve(graph, room, means);
    return n_parts == 2 ? family.numbers : descend(family, 2, deal_half, means);
}

static void deal_half(void *context, uint32_t side, struct map_means means)
{
    const struct family *family = context;
    struct map_graph half = map_graph_within(family->graph, &family->groups, side);

    take_numbers(family, side, deal(&half, family->level, family->n_parts[side], means),
                 side * family->n_parts[0]);
    map_graph_fini(&half);
}

/* Into as few parts as will hold them, or into more if that cuts less. Returns each rank's part. */
static uint32_t *divide(const struct map_graph *graph, const struct map_level *level, uint32_t *out_n_parts,
                        struct map_means means)
{
    uint32_t least = (graph->n + level->slots - 1) / level->slots, most = MIN(level->count, 2 * least);
    int64_t best_cut = INT64_MAX;
    uint32_t *best = NULL;

    for (uint32_t n_parts = least; best_cut > 0; n_parts = MIN(n_parts + (least + 1) / 2, most)) {
        g_autofree uint32_t *parts = deal(graph, level, n_parts, means);
        int64_t cut = map_anneal(graph, parts, n_parts, level->slots, means);
        if (!best || cut < best_cut) {
            g_free(best);
            best = g_steal_pointer(&parts);
            best_cut = cut;
            *out_n_parts = n_parts;
        }
        if (n_parts == most)
            break;
    }
    return best;
}

/* ---- All levels */

static map_step place_part;

static uint32_t *place(const struct map_graph *graph, const struct map_level *level,
                       const struct map_level *end, struct map_means means)
{
    uint32_t n_parts = 0;

    if (graph->n > 1 && level->cost > end[-1].cost && graph->first[graph->n]) {
        uint32_t *parts = divide(graph, level, &n_parts, means);
        return descend((struct family){graph, .numbers = parts, level, end}, n_parts, place_part, means);
    }

    /* Every way costs the same. */
    uint32_t *slots = g_new(uint32_t, graph->n);
    for (uint32_t vertex = 0; vertex < graph->n; vertex++)
        slots[vertex] = vertex;
    return slots;
}

static void place_part(void *context, uint32_t part, struct map_means means)
{
    const struct family *family = context;
    struct map_graph within = map_graph_within(family->graph, &family->groups, part);

    take_numbers(family, part, place(&within, family->level + 1, family->end, means),
                 part * family->level->slots);
    map_graph_fini(&within);
}

/* New numbers, breadth first: neighbours then lie close in memory, however the ranks were numbered. */
static uint32_t *number_by_distance(const struct map_graph *graph)
{
    g_autofree uint32_t *queue = g_new0(uint32_t, graph->n);
    uint32_t *numbers = g_new(uint32_t, graph->n), count = 0;

    memset(numbers, 0xff, graph->n * sizeof *numbers);
    for (uint32_t next = 0, root = 0; next < graph->n; next++) {
        for (; next == count; root++)
            if (numbers[root] == MAP_NONE)
                queue[numbers[root] = count++] = root;
        MAP_EACH_ARC (arc, graph, queue[next])
            if (numbers[graph->to[arc]] == MAP_NONE)
                queue[numbers[graph->to[arc]] = count++] = graph->to[arc];
    }
    return numbers;
}

uint32_t *map_place(const struct map_graph *graph, const struct map_topology *topology, uint64_t seed,
                    unsigned n_threads)
{
    const struct map_level *cheapest = &topology->levels[topology->n_levels - 1];

    while (cheapest > topology->levels && cheapest[-1].cost == cheapest->cost)
        cheapest--;
    uint32_t *slots = map_pack(graph, cheapest->count * cheapest->slots,
                               topology->levels[0].count * topology->levels[0].slots);
    if (slots)
        return slots;

    slots = number_by_distance(graph);
    struct map_graph near = map_graph_join(graph, slots, graph->n);
    struct map_means means = {seed, fminf(BUDGET / (float)(graph->n + graph->first[graph->n]), MAX_EFFORT),
                              n_threads};
    g_autofree uint32_t *found = place(&near, topology->levels, topology->levels + topology->n_levels, means);

    map_graph_fini(&near);
    for (uint32_t rank = 0; rank < graph->n; rank++)
        slots[rank] = found[slots[rank]];
    if (map_cost(graph, topology, NULL) <= map_cost(graph, topology, slots))
        for (uint32_t rank = 0; rank < graph->n; rank++)
            slots[rank] = rank;
    return slots;
}

double map_cost(const struct map_graph *graph, const struct map_topology *topology, const uint32_t *slots)
{
    g_autofree uint32_t *groups = g_new0(uint32_t, graph->n);
    int64_t above = 0;
    double cost = 0;

    for (const struct map_level *level = topology->levels; level < topology->levels + topology->n_levels;
         level++) {
        for (uint32_t rank = 0; rank < graph->n; rank++)
            groups[rank] = (slots ? slots[rank] : rank) / level->slots;
        int64_t cut = map_graph_cut(graph, groups);
        cost += level->cost * (double)(cut - above);
        above = cut;
    }
    return cost;
}
