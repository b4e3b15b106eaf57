/* What each rank has sent, from the files of Open MPI's monitoring. */
#include <fcntl.h>

#include "agentd/cell/mpi/mpi.h"

/* A line of "E", sender, receiver and bytes, between tabs, sums up all messages of a pair. */
static void read_flows(const char *path, uint32_t rank, GString *out_flows)
{
    g_autofree char *text = base_read_text(AT_FDCWD, path);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

    for (char **line = lines; *line && out_flows->len < WIRE_BATCH_BYTES; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, "\t", 5);
        if (g_strv_length(fields) < 4 || strcmp(fields[0], "E") != 0)
            continue;

        msg_Flow flow = {rank, (uint32_t)g_ascii_strtoull(fields[2], NULL, 10),
                         g_ascii_strtoull(fields[3], NULL, 10)};
        if (flow.size && flow.to != rank)
            WIRE_LIST_ADD(out_flows, Flow, &flow);
    }
}

void cell_mpi_report(const struct cell_mpi *mpi, GString *out_pieces)
{
    for (uint32_t rank = 0; rank < mpi->spec->mpi.ranks; rank++) {
        g_autofree char *path = g_strdup_printf("%s/traffic.%u.prof", mpi->folder, rank);
        if (mpi->places[rank] != mpi->place || access(path, R_OK) < 0)
            continue;

        g_autoptr(GString) flows = g_string_new(NULL);
        g_autoptr(GString) report = g_string_new(NULL);
        read_flows(path, rank, flows);
        wire_encode(report, &msg_RankReport_msg,
                    &(msg_RankReport){rank, mpi->place, mpi->seats[mpi->place].site, bytes_of(flows)});
        WIRE_LIST_ADD(out_pieces, Piece, (&(msg_Piece){msg_PIECE_RANK, .data = bytes_of(report)}));
    }
}
