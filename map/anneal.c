/* Simulated annealing of the parts of one group. Ranks on the border between two parts trade places, or move
 * into spare room; a change for the worse is taken with a chance that falls as the temperature does. */
#include <math.h>

#include "map/map.h"

#define N_STAGES 12
/* The first temperature, as a share of what a rank's move typically changes, and the last before it is 0. */
#define HOT 0.4
#define COLD 0.08
#define PROPOSALS_PER_EFFORT 3
/* A rank with this many times the usual partners stays where it is: it borders every part, and is slow to
 * price. */
#define HUB_FACTOR 24

/* A rank that has traffic with another part. Those of one border stand together, first from its lower part.
 */
struct post {
    uint64_t border; /* the lower part, the higher, and a bit for the rank's being in the higher */
    uint32_t vertex;
};

struct annealer {
    const struct map_graph *graph;
    uint32_t *parts, *fill;
    uint32_t n_parts, room;
    GArray *posts;
    size_t n_post_arcs;
    int64_t cut;
    double temperature;
    uint64_t random;
};

static int by_border(const void *a, const void *b)
{
    const struct post *first = a, *second = b;
    return (first->border > second->border) - (first->border < second->border);
}

static uint32_t degree_of(const struct map_graph *graph, uint32_t vertex)
{
    return graph->first[vertex + 1] - graph->first[vertex];
}

/* Returns the number of arcs between parts. */
static size_t find_posts(struct annealer *annealer)
{
    const struct map_graph *graph = annealer->graph;
    g_autofree uint32_t *after_last = g_new0(uint32_t, annealer->n_parts);
    size_t n_arcs = 0, hub_degree = HUB_FACTOR * (1 + (size_t)graph->first[graph->n] / MAX(graph->n, 1));

    annealer->n_post_arcs = 0;
    g_array_set_size(annealer->posts, 0);
    for (uint32_t vertex = 0; vertex < graph->n; vertex++) {
        uint64_t own = annealer->parts[vertex];
        MAP_EACH_ARC (arc, graph, vertex) {
            uint64_t other = annealer->parts[graph->to[arc]];
            n_arcs += other != own;
            if (other == own || after_last[other] == vertex + 1 ||
                MAX(degree_of(graph, vertex), degree_of(graph, graph->to[arc])) > hub_degree)
                continue;
            after_last[other] = vertex + 1;
            annealer->n_post_arcs += degree_of(graph, vertex);
            struct post post = {MIN(own, other) << 32 | MAX(own, other) << 1 | (own > other), vertex};
            g_array_append_val(annealer->posts, post);
        }
    }
    g_array_sort(annealer->posts, by_border);
    return n_arcs;
}

static int64_t loss_of_move(const struct annealer *annealer, uint32_t vertex, uint32_t to)
{
    const struct map_graph *graph = annealer->graph;
    uint32_t from = annealer->parts[vertex];
    int64_t loss = 0;

    MAP_EACH_ARC (arc, graph, vertex) {
        uint32_t part = annealer->parts[graph->to[arc]];
        loss += graph->bytes[arc] * ((part == from) - (part == to));
    }
    return loss;
}

static void propose(struct annealer *annealer, uint32_t vertex, uint32_t partner)
{
    uint32_t *parts = annealer->parts, from = parts[vertex], to = parts[partner];

    if (from == to)
        return;

    bool trades = annealer->fill[to] == annealer->room || map_draw(&annealer->random, 2);
    int64_t loss = loss_of_move(annealer, vertex, to);
    parts[vertex] = to;
    loss += trades ? loss_of_move(annealer, partner, from) : 0;
    if (loss > 0 && ((double)loss > 16 * annealer->temperature ||
                     map_draw(&annealer->random, 1 << 24) >=
                         expf((float)((double)-loss / annealer->temperature)) * (1 << 24))) {
        parts[vertex] = from;
        return;
    }
    annealer->cut += loss;
    if (trades) {
        parts[partner] = from;
    } else {
        annealer->fill[from]--;
        annealer->fill[to]++;
    }
}

/* Makes so many proposals for each post, on average. */
static void walk_borders(struct annealer *annealer, double n_each)
{
    double owed = 0;
    const struct post *low = (const struct post *)annealer->posts->data, *last = low + annealer->posts->len;

    for (const struct post *high, *end; low < last; low = end) {
        for (high = low; high->border == low->border;)
            high++;
        for (end = high; end < last && end->border == high->border;)
            end++;
        uint32_t n_low = (uint32_t)(high - low), n_high = (uint32_t)(end - high);
        owed += n_each * (n_low + n_high);
        uint32_t count = (uint32_t)owed;
        owed -= count;
        while (count--) {
            uint32_t first = low[map_draw(&annealer->random, n_low)].vertex;
            uint32_t second = high[map_draw(&annealer->random, n_high)].vertex;
            propose(annealer, count % 2 ? first : second, count % 2 ? second : first);
        }
    }
}

int64_t map_anneal(const struct map_graph *graph, uint32_t *parts, uint32_t n_parts, uint32_t room,
                   struct map_means means)
{
    g_autofree uint32_t *trial = g_memdup2(parts, graph->n * sizeof *parts),
                        *fill = g_new0(uint32_t, n_parts);
    g_autoptr(GArray) posts = g_array_new(FALSE, FALSE, sizeof(struct post));
    int64_t best = map_graph_cut(graph, parts);
    struct annealer annealer = {graph, trial, fill, n_parts, room, posts, .cut = best, .random = means.seed};
    double swing = 0;

    for (uint32_t vertex = 0; vertex < graph->n; vertex++)
        fill[parts[vertex]]++;
    for (int stage = 0; stage <= N_STAGES && best > 0; stage++) {
        size_t n_arcs = find_posts(&annealer);
        if (stage == 0)
            swing =
                2 * (double)best / (double)n_arcs * sqrt((double)graph->first[graph->n] / MAX(graph->n, 1));
        annealer.temperature = stage < N_STAGES ? swing * HOT * pow(COLD / HOT, stage / (N_STAGES - 1.0)) : 0;
        walk_borders(&annealer, (2 + PROPOSALS_PER_EFFORT * means.effort) /
                                    fmax((double)annealer.n_post_arcs / graph->first[graph->n], 0.25));
        if (annealer.cut < best) {
            best = annealer.cut;
            memcpy(parts, trial, graph->n * sizeof *parts);
        }
    }
    return best;
}
