/* Fiduccia and Mattheyses's refinement of two sides: move the vertex that gains most, even at a loss, each
 * once in a pass, and then go back to the best state on the way. */
#include "map/map.h"

#define MAX_PASSES 10
#define LOCKED (MAP_NONE - 1)

struct offer {
    int64_t gain;
    uint32_t vertex;
    uint32_t age; /* of equal gains the latest goes first, which keeps moves together */
};

struct heap {
    struct offer *offers;
    uint32_t count;
};

struct refiner {
    const struct map_graph *graph;
    uint32_t *sides;
    int64_t *gains, *totals; /* of each vertex: by moving it, and of all its arcs */
    uint32_t *places;        /* in its side's heap, or MAP_NONE, or LOCKED */
    uint32_t *moves;
    struct heap heaps[2];
    int64_t spare[2], leeway, cut; /* spare room can be negative */
    uint32_t clock, n_drawn;
};

static bool precedes(const struct offer *a, const struct offer *b)
{
    return a->gain != b->gain ? a->gain > b->gain : a->age > b->age;
}

static void settle(struct refiner *refiner, struct heap *heap, uint32_t place, struct offer offer)
{
    struct offer *offers = heap->offers;

    for (uint32_t above; place && precedes(&offer, &offers[above = (place - 1) / 2]); place = above) {
        offers[place] = offers[above];
        refiner->places[offers[place].vertex] = place;
    }
    for (uint32_t below; (below = 2 * place + 1) < heap->count; place = below) {
        below += below + 1 < heap->count && precedes(&offers[below + 1], &offers[below]);
        if (!precedes(&offers[below], &offer))
            break;
        offers[place] = offers[below];
        refiner->places[offers[place].vertex] = place;
    }
    offers[place] = offer;
    refiner->places[offer.vertex] = place;
}

static void offer(struct refiner *refiner, uint32_t vertex)
{
    struct heap *heap = &refiner->heaps[refiner->sides[vertex]];
    uint32_t place = refiner->places[vertex];

    if (place != LOCKED)
        settle(refiner, heap, place == MAP_NONE ? heap->count++ : place,
               (struct offer){refiner->gains[vertex], vertex, ++refiner->clock});
}

static void move(struct refiner *refiner, uint32_t vertex, bool offers)
{
    const struct map_graph *graph = refiner->graph;
    uint32_t from = refiner->sides[vertex];

    refiner->sides[vertex] = !from;
    refiner->spare[from] += graph->ranks[vertex];
    refiner->spare[!from] -= graph->ranks[vertex];
    refiner->cut -= refiner->gains[vertex];
    refiner->gains[vertex] *= -1;
    MAP_EACH_ARC (arc, graph, vertex) {
        uint32_t other = graph->to[arc];
        refiner->gains[other] +=
            refiner->sides[other] == from ? 2 * graph->bytes[arc] : -2 * graph->bytes[arc];
        if (offers)
            offer(refiner, other);
    }
}

static struct map_score score_of(const struct refiner *refiner)
{
    return (struct map_score){MAX(-MIN(refiner->spare[0], refiner->spare[1]) - refiner->leeway, 0),
                              refiner->cut};
}

/* The vertex to move next, or MAP_NONE. */
static uint32_t choose(struct refiner *refiner, uint32_t first_drawn)
{
    struct heap *heaps = refiner->heaps;
    uint32_t n = refiner->graph->n, side = refiner->spare[1] < refiner->spare[0];

    if (score_of(refiner).excess == 0)
        side = !heaps[0].count || (heaps[1].count && precedes(heaps[1].offers, heaps[0].offers));
    /* A side that is too full may touch the other nowhere. */
    else
        while (!heaps[side].count && refiner->n_drawn < n) {
            uint32_t vertex = first_drawn + refiner->n_drawn++;
            vertex -= vertex < n ? 0 : n;
            if (refiner->sides[vertex] == side)
                offer(refiner, vertex);
        }
    if (!heaps[side].count)
        return MAP_NONE;

    uint32_t vertex = heaps[side].offers[0].vertex;
    heaps[side].count--;
    settle(refiner, &heaps[side], 0, heaps[side].offers[heaps[side].count]);
    refiner->places[vertex] = LOCKED;
    return vertex;
}

/* False if it found nothing better. */
static bool make_pass(struct refiner *refiner, uint64_t *random)
{
    uint32_t n = refiner->graph->n, first_drawn = map_draw(random, n), n_moves = 0, n_kept = 0;
    struct map_score best = score_of(refiner);

    memset(refiner->places, 0xff, n * sizeof *refiner->places);
    refiner->heaps[0].count = refiner->heaps[1].count = refiner->n_drawn = 0;
    for (uint32_t i = 0, vertex = first_drawn; i < n; i++, vertex = vertex + 1 < n ? vertex + 1 : 0)
        if (refiner->gains[vertex] > -refiner->totals[vertex] || (!refiner->totals[vertex] && refiner->cut))
            offer(refiner, vertex);

    /* Shifting a step across a flat border gains nothing until its last move. */
    uint32_t patience = 8 + MIN(refiner->heaps[0].count + refiner->heaps[1].count, n / 4) / 2;
    for (uint32_t vertex;
         n_moves < n_kept + patience && (vertex = choose(refiner, first_drawn)) != MAP_NONE;) {
        move(refiner, refiner->moves[n_moves++] = vertex, true);
        if (map_score_beats(score_of(refiner), best)) {
            best = score_of(refiner);
            n_kept = n_moves;
        }
    }
    while (n_moves > n_kept)
        move(refiner, refiner->moves[--n_moves], false);
    return n_kept;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the refiner writes to it */
struct map_score map_refine(const struct map_graph *graph, const uint32_t room[2], uint32_t *sides,
                            uint64_t *random)
{
    size_t n = graph->n;
    g_autofree int64_t *sums = g_new0(int64_t, 2 * n);
    g_autofree uint32_t *lists = g_new(uint32_t, 2 * n);
    g_autofree struct offer *offers = g_new(struct offer, 2 * n);
    struct refiner refiner = {
        graph, sides, sums, sums + n, lists, lists + n, {{offers}, {offers + n}}, {room[0], room[1]}};

    for (uint32_t vertex = 0; vertex < n; vertex++) {
        int64_t across = 0, total = 0;
        MAP_EACH_ARC (arc, graph, vertex) {
            across += sides[graph->to[arc]] != sides[vertex] ? graph->bytes[arc] : 0;
            total += graph->bytes[arc];
        }
        refiner.gains[vertex] = 2 * across - total;
        refiner.totals[vertex] = total;
        refiner.cut += sides[vertex] ? across : 0;
        refiner.spare[sides[vertex]] -= graph->ranks[vertex];
        refiner.leeway = MAX(refiner.leeway, graph->ranks[vertex] - 1);
    }
    for (int pass = 0; pass < MAX_PASSES && make_pass(&refiner, random); pass++)
        continue;
    return score_of(&refiner);
}
