/* What Open MPI is told: where each rank runs, how to start its daemons, and how to behave in a cell. */
#include <poll.h>
#include <stdlib.h>

#include "agentd/cell/mpi/mpi.h"
#include "map/map.h"

/* Open MPI runs it in place of ssh. A follower answers with its daemon's status, and then its errors. */
static const char remote_shell[] =
    "#!/bin/bash\n"
    "exec 3<>\"/dev/tcp/$1/" G_STRINGIFY(CELL_MPI_PORT) "\"\n"
                                                        "printf '%s\\0' \"${*:2}\" >&3\n"
                                                        "read -r status <&3 && cat <&3 >&2\n"
                                                        "exit \"${status:-255}\"\n";

static char *write_file(const struct cell_mpi *mpi, const char *name, const char *text)
{
    char *path = g_build_filename(mpi->folder, name, NULL);

    cell_must(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0700, NULL) ? 0 : -1,
              "write a file for Open MPI");
    return path;
}

/* The job's own environment can override each. */
static void set_parameter(const char *name, const char *value)
{
    g_autofree char *variable = g_strconcat("OMPI_MCA_", name, NULL);
    setenv(variable, value, 0);
}

static void set_parameters(const struct cell_mpi *mpi)
{
    static const char *const always[][2] = {
        {"pml", "ob1,monitoring"},
        {"pml_monitoring_enable", "1"},
        {"pml_monitoring_enable_output", "3"}, /* a file for each rank */
        {"hwloc_base_binding_policy", "none"}, /* which cores are free is the kernel's to know */
        {"mpi_yield_when_idle", "1"},
        {"ess_base_forward_signals", "none"},
        {"btl_vader_single_copy_mechanism", "none"}, /* it takes ptrace */
        {"osc", "^ucx,monitoring"},                  /* the second breaks shared windows */
        {"rtc_hwloc_vmhole", "none"},
        {"ras", "^slurm"}, /* of the shell that an embedded job came from */
        {"plm", "rsh"},
        {"plm_rsh_no_tree_spawn", "1"},
        {"orte_leave_session_attached", "1"},
        {"routed", "direct"},
    };
    g_autofree char *traffic = g_build_filename(mpi->folder, "traffic", NULL);
    g_autofree char *shell = write_file(mpi, "remote", remote_shell);

    for (size_t i = 0; i < G_N_ELEMENTS(always); i++)
        set_parameter(always[i][0], always[i][1]);
    set_parameter("pml_monitoring_filename", traffic);
    set_parameter("plm_rsh_agent", mpi->n_seats > 1 ? shell : "false");
    set_parameter("btl", mpi->n_seats > 1 ? "self,vader,tcp" : "self,vader");
    set_parameter("btl_tcp_if_include", AGENT_TUNNEL_NAME);
    set_parameter("oob_tcp_if_include", mpi->n_seats > 1 ? AGENT_TUNNEL_NAME : "lo");
    if (mpi->n_seats > 1) {
        /* Machines share no disk, so collective MPI-IO goes through the first rank alone. */
        g_autofree char *hints = write_file(mpi, "hints", "cb_nodes 1\nromio_no_indep_rw true\n");
        set_parameter("io", "^ompio");
        setenv("ROMIO_HINTS", hints, 0);
    }
    setenv("OMPI_ALLOW_RUN_AS_ROOT", "1", 0);
    setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1", 0);
}

/* Every cell comes to the same result. */
static uint32_t *place_ranks(const struct cell_mpi *mpi)
{
    g_autoptr(GArray) flows = g_array_new(FALSE, FALSE, sizeof(struct map_flow));
    struct map_machine machines[WIRE_MAX_SEATS];
    struct bytes traffic = mpi->spec->mpi.traffic;

    for (msg_Flow flow; WIRE_LIST_NEXT(&traffic, Flow, &flow);)
        g_array_append_vals(flows, &(struct map_flow){flow.from, flow.to, (int64_t)flow.size}, 1);
    for (uint32_t i = 0; i < mpi->n_seats; i++)
        machines[i] = (struct map_machine){mpi->seats[i].ranks, mpi->seats[i].site};

    struct map_graph graph =
        map_graph_of(mpi->spec->mpi.ranks, (struct map_flow *)(void *)flows->data, flows->len);
    uint32_t *places = map_spread(&graph, machines, mpi->n_seats);
    map_graph_fini(&graph);
    return places;
}

static char *list_hosts(const struct cell_mpi *mpi)
{
    GString *hosts = g_string_new(NULL);

    for (uint32_t rank = 0; rank < mpi->spec->mpi.ranks; rank++) {
        g_autofree char *name = cell_network_name(mpi->places[rank], mpi->n_seats);
        g_string_append_printf(hosts, "%s\n", name);
    }
    return g_string_free(hosts, FALSE);
}

static msg_Result lead(struct cell_mpi *mpi, char **argv)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_autofree char *hosts = list_hosts(mpi), *hosts_path = write_file(mpi, "hosts", hosts);
    g_autofree char *ranks = g_strdup_printf("%u", mpi->spec->mpi.ranks);

    /* A JSDL job's line also runs around mpirun, which has all ranks' streams: see dispatcher/jsdl/task.bash.
     */
    if (getenv("FALLOW_JSDL")) {
        g_strv_builder_addv(builder, (const char **)argv);
        g_strv_builder_add_many(builder, argv[0], mpi->n_seats > 1 ? "1" : "0", NULL);
    }
    /* Open MPI counts cores, and an agent their threads. */
    g_strv_builder_add_many(builder, "mpirun", "--oversubscribe", "-n", ranks, NULL);
    if (mpi->n_seats > 1)
        g_strv_builder_add_many(builder, "--default-hostfile", hosts_path, "--map-by", "seq", NULL);
    g_strv_builder_addv(builder, (const char **)argv);
    g_auto(GStrv) mpirun = g_strv_builder_end(builder);
    return cell_mpi_lead(mpi, mpirun);
}

msg_Result cell_mpi_run(struct cell_mpi *mpi, char **argv)
{
    struct bytes seats = mpi->task->gang.seats;

    mpi->place = (uint32_t)mpi->task->attempt.task;
    while (mpi->n_seats < WIRE_MAX_SEATS && WIRE_LIST_NEXT(&seats, Seat, &mpi->seats[mpi->n_seats]))
        mpi->n_seats++;
    mpi->places = place_ranks(mpi);
    mpi->folder = g_build_filename(mpi->tmp, ".mpi", NULL);
    cell_must(mkdir(mpi->folder, 0700), "make a folder for Open MPI");
    mpi->inherited = cell_mark_list_files(mpi->saver ? mpi->runner->folder : NULL);
    set_parameters(mpi);

    msg_Result result = mpi->place ? cell_mpi_follow(mpi) : lead(mpi, argv);
    g_hash_table_unref(mpi->inherited);
    g_free(mpi->folder);
    g_free(mpi->places);
    return result;
}

void cell_mpi_give_up(const struct cell_mpi *mpi)
{
    cell_runner_stop(mpi->runner);
    for (struct pollfd worker = {AGENT_WORKER_FD, POLLRDHUP};;) {
        poll(&worker, 1, -1);
        cell_runner_mind_end(mpi->runner, worker.revents);
    }
}
