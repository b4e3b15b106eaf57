/* The lead's launcher: it runs mpirun, takes checkpoints of the whole gang, and ends with everyone's files.
 *
 * A save is complete once no machine's checkpoint folder has changed for a while. Each then stops its ranks
 * and sends its folder only if that is still so, which makes the parts belong together. */
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include <arpa/inet.h>

#include "agentd/cell/mpi/mpi.h"
#include "base/auto.h"
#include "base/clock.h"

/* A packet for a cell that is not there yet is lost, and TCP would wait a second to send it again. */
#define CALL_FIRST_MS 10
#define CALL_LONGEST_MS 500

struct lead {
    struct cell_mpi *mpi;
    msg_Errand stamps[WIRE_MAX_SEATS];
    int n_quiet_looks, n_restless_looks;
    bool is_unsent, has_complained;
    int64_t next_look_mono_ns;
};

static int call(uint32_t place)
{
    struct sockaddr_in address = {AF_INET, htons(CELL_MPI_PORT), {htonl(agent_seat_address(place))}};

    for (int wait_ms = CALL_FIRST_MS;; wait_ms = MIN(wait_ms + CALL_FIRST_MS, CALL_LONGEST_MS)) {
        AUTO_CLOSE int fd = cell_must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket");
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_usec = wait_ms * 1000L},
                   sizeof(struct timeval));
        if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0) {
            setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0}, sizeof(struct timeval));
            setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
            base_write_all(fd, bytes_of_text("!"));
            return g_steal_fd(&fd);
        }
        if (errno == ECONNREFUSED)
            poll(NULL, 0, wait_ms);
    }
}

static void send_errands(const struct lead *lead, msg_ErrandKind kind)
{
    for (uint32_t place = 1; place < lead->mpi->n_seats; place++)
        if (wire_frame_write(lead->mpi->fds[place], WIRE_MESSAGE(errand, kind, lead->stamps[place].stamp)) <
            0)
            cell_mpi_give_up(lead->mpi);
}

static GPtrArray *new_spools(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)g_mapped_file_unref);
}

/* ---- Checkpoints */

/* Returns whether any has changed. It waits for a frozen machine, so that a freeze does not count as quiet.
 */
static bool take_stamps(struct lead *lead)
{
    g_autoptr(GString) storage = g_string_new(NULL);
    bool has_changed = false;

    send_errands(lead, msg_ERRAND_LOOK);
    for (uint32_t place = 0; place < lead->mpi->n_seats; place++) {
        msg_Message answer = {.errand = place ? (msg_Errand){0} : cell_mpi_stamp(lead->mpi)};
        if (place && (wire_frame_read(lead->mpi->fds[place], storage, &answer) < 0 ||
                      answer.which_body != msg_Message_errand_tag))
            cell_mpi_give_up(lead->mpi);
        has_changed |= answer.errand.stamp != lead->stamps[place].stamp;
        lead->stamps[place] = answer.errand;
    }
    return has_changed;
}

static uint32_t count_files(const struct lead *lead)
{
    uint32_t count = 0;

    for (uint32_t place = 0; place < lead->mpi->n_seats; place++)
        count += lead->stamps[place].files;
    return count;
}

/* The followers' pieces come last, and so replace what this machine still has of the last checkpoint. */
static int send_snapshot(const struct cell_mpi *mpi, const GPtrArray *spools)
{
    g_autoptr(GString) rest = g_string_new(NULL);

    cell_runner_drain(mpi->runner, mpi->output);
    cell_mark_set(&mpi->saver->mark, mpi->runner->folder, mpi->saver->path, NULL, NULL);
    int error = cell_snapshot_send(&mpi->saver->mark, AGENT_WORKER_FD, rest);
    wire_frame_write(AGENT_WORKER_FD, WIRE_MESSAGE(snapshot, bytes_of(rest)));
    for (guint i = 0; !error && i < spools->len; i++) {
        const char *data = g_mapped_file_get_contents(spools->pdata[i]);
        for (size_t at = 0, size = g_mapped_file_get_length(spools->pdata[i]); at < size;
             at += WIRE_BATCH_BYTES)
            wire_frame_write(AGENT_WORKER_FD,
                             WIRE_MESSAGE(snapshot, bytes_at(data + at, MIN(size - at, WIRE_BATCH_BYTES))));
    }
    wire_frame_write(AGENT_WORKER_FD, WIRE_MESSAGE(snapshot, .ends = true, .whole = !error));
    return error;
}

static void save(struct lead *lead)
{
    struct cell_mpi *mpi = lead->mpi;
    int64_t start_mono_ns = base_mono_ns();
    g_autofree char *why = NULL;
    g_autoptr(GPtrArray) spools = new_spools();
    int error = -EAGAIN;

    cell_tree_stop();
    if (cell_mpi_stamp(mpi).stamp == lead->stamps[0].stamp) {
        send_errands(lead, msg_ERRAND_SAVE);
        error = cell_mpi_gather(mpi, msg_ERRAND_SAVE, spools, &why);
        error = error < 0 ? error : send_snapshot(mpi, spools);
    }
    cell_tree_let_go();

    lead->is_unsent = error == -EAGAIN;
    lead->n_restless_looks = lead->is_unsent ? lead->n_restless_looks : 0;
    cell_saver_rest(mpi->saver, start_mono_ns);
    if (error < 0 && error != -EAGAIN && !lead->has_complained) {
        lead->has_complained = true;
        cell_output_say(mpi->output, "a checkpoint was not kept: %s.",
                        why ? why : cell_snapshot_explain(error));
    }
}

static void look(void *context, bool unused)
{
    struct lead *lead = context;

    if (base_mono_ns() < lead->next_look_mono_ns)
        return;

    bool has_changed = take_stamps(lead);
    lead->is_unsent |= has_changed;
    lead->n_quiet_looks = has_changed ? 0 : lead->n_quiet_looks + 1;
    lead->n_restless_looks += lead->is_unsent;
    if (lead->is_unsent && count_files(lead) && base_mono_ns() >= lead->mpi->saver->rest_mono_ns &&
        (lead->n_quiet_looks >= CELL_QUIET_LOOKS ||
         (count_files(lead) == 1 && lead->n_restless_looks >= CELL_RESTLESS_LOOKS)))
        save(lead);
    lead->next_look_mono_ns = base_mono_ns() + CELL_LOOK_MS * NS_PER_MS;
}

/* ---- The run */

static msg_Result finish(const struct lead *lead, msg_Result result)
{
    static char *why; /* the result points to it */
    g_autoptr(GPtrArray) spools = new_spools();
    g_autoptr(GString) reports = g_string_new(NULL);

    send_errands(lead, msg_ERRAND_FINISH);
    int error = cell_mpi_gather(lead->mpi, msg_ERRAND_FINISH, spools, &why);
    if (error < 0 && wire_result_failed(&result)) {
        cell_output_say(lead->mpi->output, "%s.", why);
    } else if (error < 0) {
        result.outcome = msg_OUTCOME_STOPPED;
        result.detail = bytes_of_text(why);
    }
    cell_mpi_report(lead->mpi, reports);

    struct bytes list = bytes_of(reports);
    for (msg_Piece piece; WIRE_LIST_NEXT(&list, Piece, &piece);)
        cell_output_add(lead->mpi->output, &piece);
    return result;
}

msg_Result cell_mpi_lead(struct cell_mpi *mpi, char **mpirun)
{
    struct lead lead = {mpi};

    for (uint32_t place = 1; place < mpi->n_seats; place++)
        mpi->fds[place] = call(place);
    if (mpi->saver) {
        take_stamps(&lead);
        mpi->runner->aide = (struct cell_aide){-1, look, &lead};
    }

    msg_Result result = cell_runner_run(mpi->runner, mpirun, mpi->output);
    mpi->runner->aide = (struct cell_aide){0};
    return finish(&lead, result);
}
