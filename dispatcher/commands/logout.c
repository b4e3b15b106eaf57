/* `fallow logout`: gives up this machine's credential. */
#include <errno.h>
#include <getopt.h>
#include <unistd.h>

#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/pool/client.h"

static int run_logout(const struct disp_command *command, int argc, char **argv)
{
    static const struct option options[] = {
        {"local", no_argument, NULL, 'l'}, {"help", no_argument, NULL, 'h'}, {0}};
    g_autofree char *path = base_path_config(DISP_CREDENTIAL_NAME);
    bool local = false;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1; local = true)
        if (option != 'l')
            disp_command_other_option(command, option, argv);
    disp_command_operand(command, argc, argv, NULL);
    if (access(path, F_OK) < 0 && errno == ENOENT) {
        base_log("you are not logged in to a pool.");
        return BASE_EXIT_DONE;
    }

    if (!local)
        disp_client_ask(disp_client_new(), WIRE_MESSAGE(access_change, msg_CHANGE_LOG_OUT),
                        msg_Message_roster_tag);
    if (unlink(path) < 0)
        base_die(BASE_EXIT_USAGE, "cannot delete %s: %s.\nCheck its folder's permissions.", path,
                 g_strerror(errno));
    base_log("logged out%s; new jobs run on this machine.", local ? " without telling the pool" : "");
    return BASE_EXIT_DONE;
}

const struct disp_command disp_logout = {
    "logout",
    "leave the pool, and revoke this machine's credential",
    "Usage: fallow logout [--local]\n"
    "Have the pool revoke this machine's credential, and delete it. From then on, jobs run here.\n"
    "Your jobs on the pool go on: collect them from another machine, or with a new token for your name.\n"
    "\n"
    "  --local  only delete it: for a pool that is gone, or has revoked it already\n"
    "\n"
    "Example:\n"
    "  fallow logout\n",
    run_logout,
};
