/* Places the ranks of a program on a hierarchy of sites, machines and cores, so that its traffic costs
 * little. */
#pragma once

#include "base/bytes.h"

#define MAP_MAX_RANKS (1U << 22)
#define MAP_MAX_SLOTS (1U << 30)
#define MAP_MAX_LEVELS 8
#define MAP_NONE UINT32_MAX

struct map_level {
    uint32_t count; /* of groups within one of the level above */
    uint32_t slots; /* in each */
    double cost;    /* of a byte between two of them */
};

struct map_topology {
    struct map_level levels[MAP_MAX_LEVELS];
    unsigned n_levels;
};

/* A vertex is a rank, or several that stay together. Each edge stands as an arc at both its ends. */
struct map_graph {
    uint32_t n;
    uint32_t *first; /* n + 1 places in `to` and `bytes` */
    uint32_t *to;
    int64_t *bytes;
    uint32_t *ranks; /* how many each vertex holds */
};

struct map_flow {
    uint32_t from, to;
    int64_t bytes;
};

/* What a step may spend. Its result depends on the seed and the effort, and never on the threads. */
struct map_means {
    uint64_t seed;
    float effort; /* passes over its graph, roughly */
    unsigned n_threads;
};

#define MAP_EACH_ARC(arc, graph, vertex)                                                                     \
    for (uint32_t arc = (graph)->first[vertex], arc##_end = (graph)->first[(vertex) + 1]; (arc) < arc##_end; \
         (arc)++)

/* A number below `count`. GRand's state takes longer to seed than most of these steps take to run. */
static inline uint32_t map_draw(uint64_t *state, uint32_t count)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((*state >> 32) * count >> 32);
}

/* ---- graph.c */

/* Flows between the same two ranks add up, in either direction. */
struct map_graph map_graph_of(uint32_t n_ranks, const struct map_flow *flows, size_t n_flows);
void map_graph_fini(struct map_graph *graph);

/* Joins the vertices with one label, which is below `n_labels`. */
struct map_graph map_graph_join(const struct map_graph *graph, const uint32_t *labels, uint32_t n_labels);

/* Vertices listed by label. */
struct map_groups {
    uint32_t *first;   /* for each label and one more, places in `members` */
    uint32_t *members; /* in their own order within a label */
    uint32_t *places;  /* of each vertex in `members` */
};

struct map_groups map_groups_of(const uint32_t *labels, uint32_t n, uint32_t n_labels);
void map_groups_fini(struct map_groups *groups);

/* The graph among one label's vertices. */
struct map_graph map_graph_within(const struct map_graph *graph, const struct map_groups *groups,
                                  uint32_t label);

/* The bytes between vertices with different labels. */
int64_t map_graph_cut(const struct map_graph *graph, const uint32_t *labels);

/* ---- team.c */

typedef void map_step(void *context, uint32_t index, struct map_means means);

/* Takes `count` steps on the threads at hand. Each gets its own seed, and a share of the threads. */
void map_team_run(map_step *step, void *context, uint32_t count, struct map_means means);

/* ---- refine.c */

struct map_score {
    int64_t excess; /* ranks that a side has no room for */
    int64_t cut;
};

static inline bool map_score_beats(struct map_score a, struct map_score b)
{
    return a.excess != b.excess ? a.excess < b.excess : a.cut < b.cut;
}

/* Moves vertices between sides 0 and 1. A side may exceed its room by less than its largest vertex. */
struct map_score map_refine(const struct map_graph *graph, const uint32_t room[2], uint32_t *sides,
                            uint64_t *random);

/* ---- halve.c */

/* A new array of sides, 0 or 1, that keep to their room. */
uint32_t *map_halve(const struct map_graph *graph, const uint32_t room[2], struct map_means means);

/* ---- anneal.c */

/* Lowers the cut between parts with `room` for as many ranks each, and returns it. */
int64_t map_anneal(const struct map_graph *graph, uint32_t *parts, uint32_t n_parts, uint32_t room,
                   struct map_means means);

/* ---- pack.c */

/* A new array of slots in which no traffic leaves a group of `room`, or NULL if it finds none. */
uint32_t *map_pack(const struct map_graph *graph, uint32_t room, uint32_t n_slots);

/* ---- place.c */

/* A new array with each rank's slot. The topology has room for all. */
uint32_t *map_place(const struct map_graph *graph, const struct map_topology *topology, uint64_t seed,
                    unsigned n_threads);

/* With NULL for `slots`, the cost of ranks in their own order. */
double map_cost(const struct map_graph *graph, const struct map_topology *topology, const uint32_t *slots);

/* ---- spread.c */

struct map_machine {
    uint32_t ranks, site;
};

/* A new array with each rank's machine. Those of a site are listed together, and all hold just the graph's
 * ranks. It is rank order unless that costs more. */
uint32_t *map_spread(const struct map_graph *graph, const struct map_machine *machines, uint32_t count);
