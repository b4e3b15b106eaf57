/* What an MPI program's ranks have sent each other: a line for the user, and a table for its next run. */
#include "base/paths.h"
#include "base/text.h"
#include "dispatcher/deliver/deliver.h"
#include "dispatcher/screen.h"

#define TRAFFIC_FOLDER "traffic.1"

struct disp_traffic {
    char *path;
    uint32_t n_ranks;
    GArray *flows;
    msg_RankReport *ranks; /* without their flows */
    bool *has_reported;
};

char *disp_traffic_path(const msg_JobSpec *spec)
{
    g_autoptr(GString) key = bytes_copy(spec->folder);
    struct bytes words = spec->words;

    /* Other numbers in the arguments, such as more steps, rarely change who talks to whom. */
    for (struct bytes word; wire_list_next(&words, &word);) {
        g_string_append_c(key, '\0');
        for (size_t i = 0; i < word.size; i++)
            if (!g_ascii_isdigit(word.data[i]))
                g_string_append_c(key, (char)word.data[i]);
    }

    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, key->str, (gssize)key->len);
    g_autofree char *name = g_strdup_printf(TRAFFIC_FOLDER "/%.12s-%u.csv", hash, spec->mpi.ranks);
    return base_path_state(name);
}

void disp_traffic_open(struct disp_landing *landing, const msg_JobSpec *spec)
{
    uint32_t n_ranks = MIN(spec->mpi.ranks, WIRE_MAX_RANKS);

    if (!n_ranks)
        return;
    landing->traffic = g_new(struct disp_traffic, 1);
    *landing->traffic =
        (struct disp_traffic){disp_traffic_path(spec), n_ranks, g_array_new(FALSE, FALSE, sizeof(msg_Flow)),
                              g_new0(msg_RankReport, n_ranks), g_new0(bool, n_ranks)};
}

void disp_traffic_take(struct disp_traffic *traffic, struct bytes encoded)
{
    msg_RankReport report;

    if (!traffic || !WIRE_DECODE(encoded, RankReport, &report) || report.rank >= traffic->n_ranks ||
        traffic->has_reported[report.rank])
        return;
    traffic->has_reported[report.rank] = true;
    traffic->ranks[report.rank] =
        (msg_RankReport){report.rank, MIN(report.machine, WIRE_MAX_SEATS), MIN(report.site, WIRE_MAX_SEATS)};
    for (msg_Flow flow; WIRE_LIST_NEXT(&report.flows, Flow, &flow);) {
        flow = (msg_Flow){report.rank, flow.to, MIN(flow.size, WIRE_FLOW_MAX_BYTES)};
        if (flow.to < traffic->n_ranks)
            g_array_append_val(traffic->flows, flow);
    }
}

static bool store(const struct disp_traffic *traffic)
{
    g_autoptr(GString) table = g_string_new("from,to,bytes\n");
    g_autofree char *folder = g_path_get_dirname(traffic->path);

    for (guint i = 0; i < traffic->flows->len; i++) {
        const msg_Flow *flow = &g_array_index(traffic->flows, msg_Flow, i);
        g_string_append_printf(table, "%u,%u,%lu\n", flow->from, flow->to, flow->size);
    }
    return g_mkdir_with_parents(folder, 0700) == 0 &&
           g_file_set_contents(traffic->path, table->str, (gssize)table->len, NULL);
}

void disp_traffic_sum_up(struct disp_traffic *traffic)
{
    uint32_t n_machines = 1, n_sites = 1;
    double all_bytes = 0, far_bytes[2] = {0};

    /* Ranks that end without MPI_Finalize report nothing. */
    if (!traffic || memchr(traffic->has_reported, false, traffic->n_ranks) || !traffic->flows->len)
        return;
    for (uint32_t rank = 0; rank < traffic->n_ranks; rank++) {
        n_machines = MAX(n_machines, traffic->ranks[rank].machine + 1);
        n_sites = MAX(n_sites, traffic->ranks[rank].site + 1);
    }
    for (guint i = 0; i < traffic->flows->len; i++) {
        const msg_Flow *flow = &g_array_index(traffic->flows, msg_Flow, i);
        const msg_RankReport *from = &traffic->ranks[flow->from], *to = &traffic->ranks[flow->to];
        all_bytes += (double)flow->size;
        far_bytes[0] += from->machine != to->machine ? (double)flow->size : 0;
        far_bytes[1] += from->site != to->site ? (double)flow->size : 0;
    }

    g_autofree char *size = base_text_size((uint64_t)MIN(all_bytes, 1e19));
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%u ranks on %u machine%s sent each other %s", traffic->n_ranks, n_machines,
                    base_plural(n_machines), size);
    if (n_machines > 1)
        g_string_append_printf(line, ", %.0f%% of it between machines",
                               100 * far_bytes[0] / MAX(all_bytes, 1));
    if (n_sites > 1)
        g_string_append_printf(line, " and %.0f%% between their %u sites",
                               100 * far_bytes[1] / MAX(all_bytes, 1), n_sites);
    disp_screen_log(store(traffic) ? "%s.\nThe next run is placed by that traffic, which is in %s."
                                   : "%s.\nThat traffic could not be kept in %s.",
                    line->str, traffic->path);
    memset(traffic->has_reported, false, traffic->n_ranks);
    g_array_set_size(traffic->flows, 0);
}
