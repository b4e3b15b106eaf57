/* What users give the mapper, and get from it. Each call ends the process over a mistake. */
#pragma once

#include "map/map.h"

/* ---- input.c */

struct map_topology map_topology_parse(const char *text);

/* The highest rank in the file is the last. */
struct map_graph map_traffic_read(const char *path);

/* ---- hosts.c */

struct map_hosts {
    GPtrArray *names;
    uint32_t cores; /* of each */
};

/* With 0 for `cores`, a host is a group of the last level. */
struct map_hosts map_hosts_read(const char *path, const struct map_topology *topology, uint32_t cores);
void map_rank_file_write(const char *path, const struct map_hosts *hosts, const uint32_t *slots,
                         uint32_t n_ranks);
