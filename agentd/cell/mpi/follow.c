/* A follower's launcher: it runs Open MPI's daemon, and does the lead's errands. */
#include <fts.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "agentd/cell/mpi/mpi.h"
#include "base/auto.h"
#include "base/clock.h"
#include "base/paths.h"

/* mpirun has ended, so the daemon is about to. */
#define LINGER_NS (5 * NS_PER_S)

struct follower {
    struct cell_mpi *mpi;
    int64_t finish_mono_ns; /* when the lead asked for the end, or 0 */
    int error;              /* of its answer */
};

msg_Errand cell_mpi_stamp(const struct cell_mpi *mpi)
{
    FTS *tree = fts_open((char *[]){(char *)mpi->saver->path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    msg_Errand errand = {0};

    for (const FTSENT *each; tree && (each = fts_read(tree));) {
        const struct stat *status = each->fts_statp,
                          *inherited = g_hash_table_lookup(mpi->inherited, each->fts_path);
        if (each->fts_info != FTS_F && each->fts_info != FTS_SL)
            continue;
        errand.stamp += (g_str_hash(each->fts_path) | 1) *
                        ((uint64_t)base_ns_of(status->st_ctim) + (uint64_t)status->st_size + status->st_ino);
        errand.files += !inherited || !cell_file_is_intact(inherited, status);
    }
    if (tree)
        fts_close(tree);
    return errand;
}

/* Of its checkpoint folder only: elsewhere a deletion never comes home. */
static void add_deletions(const struct cell_mpi *mpi, GString *pieces)
{
    GHashTableIter each;
    struct stat status;

    g_hash_table_iter_init(&each, mpi->inherited);
    for (void *path; g_hash_table_iter_next(&each, &path, NULL);)
        if (base_path_within(mpi->saver->path, path) && lstat(path, &status) < 0)
            WIRE_LIST_ADD(pieces, Piece, (&(msg_Piece){msg_PIECE_GONE, bytes_of_text(path)}));
}

/* All that its ranks have written since they started. */
static int send_files(const struct cell_mpi *mpi, bool is_settled, bool is_last)
{
    g_autoptr(GString) rest = g_string_new(NULL);
    struct cell_mark mark;
    int error = cell_mark_init(&mark, mpi->tmp);

    mark.known = mpi->inherited;
    if (is_last)
        cell_mpi_report(mpi, rest);
    add_deletions(mpi, rest);
    if (!error && is_settled) {
        cell_mark_set(&mark, mpi->runner->folder, mpi->saver ? mpi->saver->path : "/", NULL, NULL);
        error = cell_snapshot_send(&mark, mpi->fds[0], rest);
    }
    cell_mark_fini(&mark);
    if (!is_last || !error)
        wire_frame_write(mpi->fds[0], WIRE_MESSAGE(snapshot, bytes_of(rest), true, is_settled && !error));
    return error;
}

static void do_errand(struct follower *follower)
{
    const struct cell_mpi *mpi = follower->mpi;
    g_autoptr(GString) storage = g_string_new(NULL);
    msg_Message message;

    if (wire_frame_read(mpi->fds[0], storage, &message) < 0 || message.which_body != msg_Message_errand_tag)
        cell_mpi_give_up(mpi);
    if (message.errand.kind == msg_ERRAND_FINISH || !mpi->saver) {
        follower->finish_mono_ns = base_mono_ns();
    } else if (message.errand.kind == msg_ERRAND_LOOK) {
        wire_frame_write(mpi->fds[0], &(msg_Message){msg_Message_errand_tag, .errand = cell_mpi_stamp(mpi)});
    } else {
        cell_tree_stop();
        send_files(mpi, cell_mpi_stamp(mpi).stamp == message.errand.stamp, false);
        cell_tree_let_go();
    }
}

static void attend(void *context, bool is_readable)
{
    struct follower *follower = context;

    if (is_readable)
        do_errand(follower);
    if (follower->finish_mono_ns && base_mono_ns() - follower->finish_mono_ns > LINGER_NS)
        cell_runner_stop(follower->mpi->runner);
}

static void run_daemon(struct follower *follower, int fd)
{
    const struct cell_mpi *mpi = follower->mpi;
    FILE *shell = fdopen(fd, "r");
    g_autofree char *line = NULL;
    size_t size = 0;

    if (!shell)
        return;
    if (getdelim(&line, &size, '\0', shell) > 0) {
        mpi->runner->aide = (struct cell_aide){mpi->fds[0], attend, follower};
        msg_Result result =
            cell_runner_run(mpi->runner, (char *[]){"/bin/sh", "-c", line, NULL}, mpi->output);
        mpi->runner->aide = (struct cell_aide){0};
        dprintf(fd, "%d\n%s", wire_result_failed(&result), mpi->output->stderr_tail->str);
    }
    fclose(shell);
}

static int start_listening(void)
{
    struct sockaddr_in address = {AF_INET, htons(CELL_MPI_PORT)};
    int fd = cell_must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket");

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    cell_must(bind(fd, (struct sockaddr *)&address, sizeof address) || listen(fd, 2) ? -1 : 0,
              "listen to the lead");
    return fd;
}

msg_Result cell_mpi_follow(struct cell_mpi *mpi)
{
    struct cell_standins *standins = &mpi->runner->folder->standins;
    struct follower follower = {mpi};
    AUTO_CLOSE int listener_fd = start_listening();

    /* The lead gives up on calls that take long, and says one byte on the one that it keeps. */
    for (mpi->fds[0] = -1; base_read_all(mpi->fds[0], &(char){0}, 1) != 1;) {
        base_close(&mpi->fds[0]);
        mpi->fds[0] = cell_must(accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC), "hear the lead");
    }
    while (!follower.finish_mono_ns && !standins->missed->len) {
        struct pollfd fds[] = {{mpi->fds[0], POLLIN}, {listener_fd, POLLIN}};
        poll(fds, G_N_ELEMENTS(fds), -1);
        if (fds[0].revents) {
            do_errand(&follower);
        } else if (fds[1].revents) {
            int fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC);
            base_close(&listener_fd);
            run_daemon(&follower, fd);
        }
    }
    /* Collecting the folder names the file that was missed. */
    if (!cell_standins_conclude(standins) && (follower.error = send_files(mpi, true, true)) == 0)
        cell_mpi_give_up(mpi);
    return (msg_Result){.outcome = msg_OUTCOME_STOPPED,
                        .detail = bytes_of_text(cell_snapshot_explain(follower.error))};
}
