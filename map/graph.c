/* Graphs of traffic, and the smaller ones made from them. */
#include "map/map.h"

static struct map_graph graph_new(uint32_t n, size_t most_arcs)
{
    return (struct map_graph){n, g_new0(uint32_t, n + 1), g_new(uint32_t, most_arcs + 1),
                              g_new(int64_t, most_arcs + 1), g_new0(uint32_t, n + 1)};
}

void map_graph_fini(struct map_graph *graph)
{
    g_free(graph->first);
    g_free(graph->to);
    g_free(graph->bytes);
    g_free(graph->ranks);
}

struct map_graph map_graph_of(uint32_t n_ranks, const struct map_flow *flows, size_t n_flows)
{
    struct map_graph raw = graph_new(n_ranks, 2 * n_flows);
    g_autofree uint32_t *labels = g_new0(uint32_t, n_ranks);

    for (const struct map_flow *flow = flows; flow < flows + n_flows; flow++) {
        raw.first[flow->from]++;
        raw.first[flow->to]++;
    }
    for (uint32_t rank = 0; rank < n_ranks; rank++) {
        raw.first[rank + 1] += raw.first[rank];
        raw.ranks[rank] = 1;
        labels[rank] = rank;
    }
    for (const struct map_flow *flow = flows; flow < flows + n_flows; flow++) {
        uint32_t out = --raw.first[flow->from], back = --raw.first[flow->to];
        raw.to[out] = flow->to;
        raw.to[back] = flow->from;
        raw.bytes[out] = raw.bytes[back] = flow->bytes;
    }

    struct map_graph graph = map_graph_join(&raw, labels, n_ranks);
    map_graph_fini(&raw);
    return graph;
}

struct map_groups map_groups_of(const uint32_t *labels, uint32_t n, uint32_t n_labels)
{
    struct map_groups groups = {g_new0(uint32_t, n_labels + 1), g_new0(uint32_t, n + 1),
                                g_new(uint32_t, n + 1)};

    for (uint32_t vertex = 0; vertex < n; vertex++)
        groups.first[labels[vertex]]++;
    for (uint32_t label = 0; label < n_labels; label++)
        groups.first[label + 1] += groups.first[label];
    for (uint32_t vertex = n; vertex-- > 0;) {
        groups.places[vertex] = --groups.first[labels[vertex]];
        groups.members[groups.places[vertex]] = vertex;
    }
    return groups;
}

void map_groups_fini(struct map_groups *groups)
{
    g_free(groups->first);
    g_free(groups->members);
    g_free(groups->places);
}

struct map_graph map_graph_join(const struct map_graph *graph, const uint32_t *labels, uint32_t n_labels)
{
    struct map_graph joined = graph_new(n_labels, graph->first[graph->n]);
    struct map_groups groups = map_groups_of(labels, graph->n, n_labels);
    g_autofree uint32_t *after_arc_to = g_new0(uint32_t, n_labels);
    uint32_t n_arcs = 0;

    for (uint32_t label = 0; label < n_labels; joined.first[++label] = n_arcs) {
        for (uint32_t i = groups.first[label]; i < groups.first[label + 1]; i++) {
            joined.ranks[label] += graph->ranks[groups.members[i]];
            MAP_EACH_ARC (arc, graph, groups.members[i]) {
                uint32_t other = labels[graph->to[arc]];
                if (other == label)
                    continue;
                if (after_arc_to[other] > joined.first[label]) {
                    joined.bytes[after_arc_to[other] - 1] += graph->bytes[arc];
                } else {
                    joined.to[n_arcs] = other;
                    joined.bytes[n_arcs] = graph->bytes[arc];
                    after_arc_to[other] = ++n_arcs;
                }
            }
        }
    }
    map_groups_fini(&groups);
    return joined;
}

struct map_graph map_graph_within(const struct map_graph *graph, const struct map_groups *groups,
                                  uint32_t label)
{
    uint32_t start = groups->first[label], n = groups->first[label + 1] - start, n_arcs = 0, most_arcs = 0;
    const uint32_t *members = groups->members + start;

    for (uint32_t i = 0; i < n; i++)
        most_arcs += graph->first[members[i] + 1] - graph->first[members[i]];

    struct map_graph within = graph_new(n, most_arcs);
    for (uint32_t i = 0; i < n; within.first[++i] = n_arcs) {
        within.ranks[i] = graph->ranks[members[i]];
        MAP_EACH_ARC (arc, graph, members[i]) {
            within.to[n_arcs] = groups->places[graph->to[arc]] - start;
            within.bytes[n_arcs] = graph->bytes[arc];
            n_arcs += within.to[n_arcs] < n;
        }
    }
    return within;
}

int64_t map_graph_cut(const struct map_graph *graph, const uint32_t *labels)
{
    int64_t cut = 0;

    for (uint32_t vertex = 0; vertex < graph->n; vertex++)
        MAP_EACH_ARC (arc, graph, vertex)
            cut += labels[graph->to[arc]] > labels[vertex] ? graph->bytes[arc] : 0;
    return cut;
}
