#include "coordinator/ask.h"

#include <signal.h>

#include "base/auto.h"
#include "base/log.h"
#include "base/paths.h"
#include "wire/net/socket.h"

/* A script may ask right after starting the coordinator, when a killed one's socket can still answer. */
#define CONNECT_TRIES 150
#define CONNECT_PAUSE_US 20000

static int ask_once(const char *path, const msg_Message *question, GString *storage, msg_Message *answer)
{
    g_autofree char *why = NULL;
    AUTO_CLOSE int fd = wire_connect(path, &why);

    if (fd < 0)
        return fd;
    if (wire_frame_write(fd, WIRE_MESSAGE(hello, WIRE_VERSION, msg_ROLE_ADMIN)) < 0 ||
        wire_frame_write(fd, question) < 0)
        return -ECONNRESET;
    do {
        if (wire_frame_read(fd, storage, answer) < 0)
            return -ECONNRESET;
    } while (answer->which_body == msg_Message_welcome_tag ||
             answer->which_body == msg_Message_heartbeat_tag);
    if (answer->which_body == msg_Message_refusal_tag)
        base_die(BASE_EXIT_USAGE, "%s", bytes_to_text(answer->refusal.reason));
    return 0;
}

const msg_Message *coord_ask(const char *state, const msg_Message *question)
{
    static GString *storage;
    static msg_Message answer;
    g_autofree char *relative = g_build_filename(state, BASE_SOCKET_NAME, NULL);
    g_autofree char *path = g_canonicalize_filename(relative, NULL);
    int error;

    storage = storage ? storage : g_string_new(NULL);
    signal(SIGPIPE, SIG_IGN);
    for (int try = 0; (error = ask_once(path, question, storage, &answer)) < 0; try++) {
        if (try == CONNECT_TRIES || error == -EACCES)
            base_die(
                BASE_EXIT_UNREACHABLE,
                "no coordinator answers at %s: %s.\nStart `fallow-coordinator` first, as the same user and "
                "with the same --state; for the machine's service, use sudo.",
                path, g_strerror(-error));
        g_usleep(CONNECT_PAUSE_US);
    }
    return &answer;
}
