/* What `fallow map` is told: a table of traffic, and a topology. */
#include <math.h>

#include "base/log.h"
#include "base/table.h"
#include "dispatcher/map/files.h"

/* Four times this still fits the sums. */
#define MAX_TOTAL_BYTES 1e18
#define MAX_COST 1e12
#define TOPOLOGY_HINT \
    "For 8 sites of 64 machines of 8 cores, write 8:100,64:10,8:1, with the cost of a byte at each level."

static struct map_level parse_level(char *text)
{
    char *cost = strchr(g_strstrip(text), ':'), *end = NULL;
    g_autofree char *count_text = g_strstrip(g_strndup(text, strcspn(text, ":")));
    struct map_level level = {.cost = cost ? g_ascii_strtod(cost + 1, &end) : -1};
    guint64 count;

    if (!cost || end == cost + 1 || *end || !(level.cost >= 0 && level.cost <= MAX_COST) ||
        !g_ascii_string_to_unsigned(count_text, 10, 1, MAP_MAX_SLOTS, &count, NULL))
        base_die(BASE_EXIT_USAGE, "\"%s\" in --topology is not COUNT:COST.\n" TOPOLOGY_HINT, text);
    level.count = (uint32_t)count;
    return level;
}

struct map_topology map_topology_parse(const char *text)
{
    g_auto(GStrv) words = g_strsplit(text, ",", -1);
    struct map_topology topology = {.n_levels = g_strv_length(words)};
    uint64_t slots = 1;
    double inner_cost = 0;

    if (topology.n_levels < 1 || topology.n_levels > MAP_MAX_LEVELS)
        base_die(BASE_EXIT_USAGE, "--topology takes 1 to %d levels.\n" TOPOLOGY_HINT, MAP_MAX_LEVELS);
    for (unsigned i = topology.n_levels; i-- > 0;) {
        struct map_level *level = &topology.levels[i];
        *level = parse_level(words[i]);
        level->slots = (uint32_t)slots;
        if ((slots *= level->count) > MAP_MAX_SLOTS)
            base_die(BASE_EXIT_USAGE,
                     "--topology can have at most %u slots.\nDescribe only the part that you will use.",
                     MAP_MAX_SLOTS);
        /* No byte crosses a level of one. */
        if (level->count == 1)
            level->cost = inner_cost;
        if (level->cost < inner_cost)
            base_die(BASE_EXIT_USAGE,
                     "in --topology, \"%s\" costs less than a level inside it.\nStart with the outermost "
                     "level. " TOPOLOGY_HINT,
                     words[i]);
        inner_cost = level->cost;
    }
    return topology;
}

/* "12.000" may be twelve thousand. */
static bool read_whole(const struct base_table *table, const char *text, double *out_number)
{
    const char *mark = strpbrk(text, ".,");

    return !(mark && strcmp(mark + 1, "000") == 0) && base_table_number(table, text, out_number) &&
           *out_number >= 0 && *out_number == floor(*out_number);
}

static uint32_t read_rank(const struct base_table *table, size_t row, size_t column)
{
    const char *text = base_table_cell(table, row, column);
    double rank;

    if (!read_whole(table, text, &rank) || rank >= MAP_MAX_RANKS)
        base_table_die(table, row, "\"%s\" under %s is not a rank.\nRanks are whole numbers from 0 to %u.",
                       text, base_table_name(table, column), MAP_MAX_RANKS - 1);
    return (uint32_t)rank;
}

struct map_graph map_traffic_read(const char *path)
{
    struct base_table *table = base_table_read(path, (const char *[]){"from", "to", "bytes", NULL});
    size_t from = (size_t)base_table_column(table, "from"), to = (size_t)base_table_column(table, "to");
    size_t amount = (size_t)base_table_column(table, "bytes"), n_flows = 0;
    g_autofree struct map_flow *flows = g_new(struct map_flow, table->n_rows + 1);
    uint32_t n_ranks = 0;
    double total = 0, bytes;

    for (size_t row = 0; row < table->n_rows; row++) {
        struct map_flow flow = {read_rank(table, row, from), read_rank(table, row, to)};
        const char *text = base_table_cell(table, row, amount);
        if (!read_whole(table, text, &bytes))
            base_table_die(table, row,
                           "\"%s\" is not a number of bytes.\nWrite a whole number, with no unit and no mark "
                           "between thousands.",
                           text);
        if ((total += bytes) > MAX_TOTAL_BYTES)
            base_table_die(table, row,
                           "the traffic adds up to more than 1e18 bytes.\nDivide every row by 1000: only "
                           "their ratios matter.");
        flow.bytes = (int64_t)bytes;
        n_ranks = MAX(n_ranks, MAX(flow.from, flow.to) + 1);
        if (flow.bytes)
            flows[n_flows++] = flow;
    }
    base_table_free(table);
    return map_graph_of(n_ranks, flows, n_flows);
}
