/* Cuts a graph in two. Pairs of vertices are joined, again and again, until few are left; those are cut, and
 * the cut is refined at each step back. The best of several tries is kept. */
#include "map/map.h"

#define FEW_VERTICES 24
#define N_SEEDS 4
#define MAX_TRIES 64
/* Vertices are paired in random order within runs of this many, which stay in the cache. */
#define RUN 4096

/* The free neighbour with the most traffic for its size, or MAP_NONE. */
static uint32_t find_mate(const struct map_graph *graph, const uint32_t *mates, uint32_t vertex,
                          uint32_t most_ranks)
{
    uint32_t mate = MAP_NONE;
    float best = 0;

    MAP_EACH_ARC (arc, graph, vertex) {
        uint32_t other = graph->to[arc];
        if (mates[other] != MAP_NONE || graph->ranks[other] + graph->ranks[vertex] > most_ranks)
            continue;
        float pull = (float)graph->bytes[arc] / (float)graph->ranks[other];
        if (pull > best) {
            best = pull;
            mate = other;
        }
    }
    return mate;
}

/* Gives each pair a label, and returns the number of labels. */
static uint32_t pair_up(const struct map_graph *graph, uint32_t most_ranks, uint32_t *labels,
                        uint64_t *random)
{
    g_autofree uint32_t *mates = g_new(uint32_t, graph->n);
    uint32_t n_single = graph->n, n_labels = 0, order[RUN];

    memset(mates, 0xff, graph->n * sizeof *mates);
    for (uint32_t start = 0; start < graph->n; start += RUN) {
        uint32_t count = MIN(RUN, graph->n - start);
        for (uint32_t i = 0; i < count; i++) {
            uint32_t place = map_draw(random, i + 1);
            order[i] = place < i ? order[place] : 0;
            order[place] = start + i;
        }
        for (uint32_t i = 0; i < count; i++) {
            uint32_t mate =
                mates[order[i]] == MAP_NONE ? find_mate(graph, mates, order[i], most_ranks) : MAP_NONE;
            if (mate == MAP_NONE)
                continue;
            mates[mates[mate] = order[i]] = mate;
            n_single -= 2;
        }
    }
    /* The leaves of a star, and silent ranks, have no free neighbour: they pair with those that share their
     * first. */
    g_autofree uint32_t *waiting = n_single > graph->n / 2 ? g_new0(uint32_t, graph->n + 1) : NULL;
    for (uint32_t vertex = 0; waiting && vertex < graph->n; vertex++) {
        if (mates[vertex] != MAP_NONE || 2 * graph->ranks[vertex] > most_ranks)
            continue;
        uint32_t *after =
            &waiting[graph->first[vertex] < graph->first[vertex + 1] ? graph->to[graph->first[vertex]]
                                                                     : graph->n];
        if (*after)
            mates[mates[vertex] = *after - 1] = vertex;
        *after = *after ? 0 : vertex + 1;
    }
    for (uint32_t vertex = 0; vertex < graph->n; vertex++)
        labels[vertex] = mates[vertex] < vertex ? labels[mates[vertex]] : n_labels++;
    return n_labels;
}

/* Refining a side that holds everything grows the other around a random vertex. */
static struct map_score cut_few(const struct map_graph *graph, const uint32_t room[2], uint32_t *sides,
                                uint64_t *random)
{
    g_autofree uint32_t *trial = g_new(uint32_t, graph->n);
    struct map_score best = {INT64_MAX};

    for (int i = 0; i < N_SEEDS; i++) {
        for (uint32_t vertex = 0; vertex < graph->n; vertex++)
            trial[vertex] = i % 2;
        struct map_score score = map_refine(graph, room, trial, random);
        if (map_score_beats(score, best)) {
            best = score;
            memcpy(sides, trial, graph->n * sizeof *sides);
        }
    }
    return best;
}

/* NOLINTNEXTLINE(misc-no-recursion): each step has a tenth fewer vertices, or is the last */
static struct map_score cut_in_steps(const struct map_graph *graph, const uint32_t room[2], uint32_t *sides,
                                     uint64_t *random)
{
    if (graph->n <= FEW_VERTICES)
        return cut_few(graph, room, sides, random);

    g_autofree uint32_t *labels = g_new(uint32_t, graph->n);
    uint32_t n_labels = pair_up(graph, MAX(2, 2 * (room[0] + room[1]) / FEW_VERTICES), labels, random);
    if (n_labels > graph->n - graph->n / 10)
        return cut_few(graph, room, sides, random);

    struct map_graph joined = map_graph_join(graph, labels, n_labels);
    g_autofree uint32_t *joined_sides = g_new0(uint32_t, graph->n);
    cut_in_steps(&joined, room, joined_sides, random);
    map_graph_fini(&joined);
    for (uint32_t vertex = 0; vertex < graph->n; vertex++)
        sides[vertex] = joined_sides[labels[vertex]];
    return map_refine(graph, room, sides, random);
}

struct contest {
    const struct map_graph *graph;
    const uint32_t *room;
    uint32_t *sides[MAX_TRIES];
    struct map_score scores[MAX_TRIES];
};

static void make_try(void *context, uint32_t index, struct map_means means)
{
    struct contest *contest = context;

    contest->sides[index] = g_new0(uint32_t, contest->graph->n);
    contest->scores[index] = cut_in_steps(contest->graph, contest->room, contest->sides[index], &means.seed);
}

uint32_t *map_halve(const struct map_graph *graph, const uint32_t room[2], struct map_means means)
{
    struct contest contest = {graph, room};
    uint32_t n_tries = CLAMP(MIN((uint32_t)means.effort, graph->n / 8), 1, MAX_TRIES), best = 0;

    map_team_run(make_try, &contest, n_tries, means);
    for (uint32_t i = 1; i < n_tries; i++) {
        bool is_better = map_score_beats(contest.scores[i], contest.scores[best]);
        g_free(contest.sides[is_better ? best : i]);
        best = is_better ? i : best;
    }
    return contest.sides[best];
}
