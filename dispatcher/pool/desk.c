#include "dispatcher/pool/desk.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"
#include "wire/net/socket.h"

#define ANSWER_TIMEOUT_S 10
/* It runs at idle priority, which gets little of a busy machine. */
#define BENCHMARK_TIMEOUT_S 120

GArray *disp_desk_connect(void)
{
    g_autoptr(DIR) dir = base_dir_open(AT_FDCWD, BASE_RUN_DIR);
    GArray *fds = g_array_new(FALSE, FALSE, sizeof(int));

    for (const char *name; dir && (name = base_dir_next(dir));) {
        g_autofree char *path = g_build_filename(BASE_RUN_DIR, name, NULL), *why = NULL;
        int fd = wire_connect(path, &why);
        if (fd >= 0)
            g_array_append_val(fds, fd);
    }
    return fds;
}

bool disp_desk_ask(int fd, const msg_Message *question, GString *storage, msg_Message *out_reply)
{
    pb_size_t answer_tag =
        question->which_body == msg_Message_owner_request_tag ? msg_Message_desk_tag : question->which_body;
    bool is_benchmark = question->which_body == msg_Message_history_tag && question->history.benchmark;
    struct timeval timeout = {is_benchmark ? BENCHMARK_TIMEOUT_S : ANSWER_TIMEOUT_S};

    signal(SIGPIPE, SIG_IGN);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    if (wire_frame_write(fd, question) == 0 && wire_frame_read(fd, storage, out_reply) == 0 &&
        out_reply->which_body == answer_tag)
        return true;
    base_log("an agent of this machine does not answer.\nSee its log, or restart it.");
    return false;
}
