/* Finding or starting the embedded pool: the usual coordinator and agent, as this user, on a Unix socket. */
#include <fcntl.h>
#include <sys/wait.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/pool/client.h"
#include "wire/net/socket.h"

#define START_TIMEOUT_S 30
#define LOOK_PAUSE_US 500
/* A start fails harmlessly while another caller's pool is coming up or going down. */
#define MAX_STARTS 10
#define RESTART_PAUSE_US 50000
#define LOG_MAX_BYTES (256 * KIB)

/* Home folders are often shared between hosts, and neither sockets nor SQLite files can be. */
static char *state_path(const char *name)
{
    const char *nesting = g_getenv(DISP_NESTING_VARIABLE);
    g_autofree char *relative =
        g_strdup_printf("embedded/%s%s/%s", g_get_host_name(), nesting ? nesting : "", name);
    return base_path_state(relative);
}

char *disp_embedded_log_path(void)
{
    return state_path("log");
}

static int try_connecting(const char *socket_path, msg_Welcome *out_welcome)
{
    g_autofree char *why = NULL;
    g_autoptr(GString) storage = g_string_new(NULL);
    AUTO_CLOSE int fd = wire_connect(socket_path, &why);
    msg_Message reply;

    if (fd < 0 || wire_frame_write(fd, WIRE_MESSAGE(hello, WIRE_VERSION, msg_ROLE_USER)) < 0 ||
        wire_frame_read(fd, storage, &reply) < 0)
        return -1;
    if (reply.which_body != msg_Message_welcome_tag)
        base_die(BASE_EXIT_UNREACHABLE, "the embedded pool of another release of fallow is still running.\n"
                                        "Try again once its jobs have ended.");
    *out_welcome = reply.welcome;
    return g_steal_fd(&fd);
}

static void leave_session(void *unused)
{
    setsid();
}

static GPid start_pool(void)
{
    g_autofree char *state = state_path("."), *log = disp_embedded_log_path();
    g_autofree char *program = base_path_program("fallow-coordinator");
    const char *argv[] = {program, "--embedded", "--state", state, NULL};
    AUTO_CLOSE int log_fd = g_mkdir_with_parents(state, 0700) < 0
                                ? -1
                                : open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    g_autoptr(GError) error = NULL;
    GPid pid;

    if (log_fd < 0 || (lseek(log_fd, 0, SEEK_END) > (off_t)LOG_MAX_BYTES && ftruncate(log_fd, 0) < 0))
        base_die(BASE_EXIT_USAGE, "cannot write in %s: %s.\nSet FALLOW_HOME to a folder of yours.", state,
                 g_strerror(errno));
    if (!g_spawn_async_with_fds("/", (char **)argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD, leave_session, NULL,
                                &pid, -1, log_fd, log_fd, &error))
        base_die(BASE_EXIT_UNREACHABLE,
                 "cannot start the embedded pool: %s.\nInstall all of fallow's programs in one folder.",
                 error->message);
    return pid;
}

int disp_embedded_connect(msg_Welcome *out_welcome)
{
    g_autofree char *socket_path = state_path(BASE_SOCKET_NAME);
    int64_t start_mono_ns = base_mono_ns();
    int n_starts = 0, fd;
    GPid pid = 0;

    while ((fd = try_connecting(socket_path, out_welcome)) < 0) {
        if (n_starts > MAX_STARTS || base_seconds_since(start_mono_ns) > START_TIMEOUT_S)
            base_die(BASE_EXIT_UNREACHABLE, "the embedded pool does not start.\nIts log, %s, says why.",
                     disp_embedded_log_path());
        if (!pid) {
            pid = start_pool();
            n_starts++;
        } else if (waitpid(pid, NULL, WNOHANG) != 0) {
            pid = 0;
        }
        g_usleep(pid ? LOOK_PAUSE_US : RESTART_PAUSE_US);
    }
    return fd;
}
