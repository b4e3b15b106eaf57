/* `fallow login`: trades a token for a credential of this user's own. */
#include <stdio.h>

#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/pool/client.h"
#include "wire/format/ticket.h"

static int run_login(const struct disp_command *command, int argc, char **argv)
{
    const char *argument = disp_command_parse(command, argc, argv, "a token", NULL);
    g_autofree char *path = base_path_config(DISP_CREDENTIAL_NAME), *why = NULL;
    g_autofree char *previous = g_strconcat(path, ".previous", NULL);
    g_autofree char *fresh = g_strconcat(path, ".next", NULL);
    msg_Ticket token;

    if (wire_ticket_from_argument(argument, &token, &why) < 0)
        base_die(BASE_EXIT_USAGE, "%s", why);
    if (token.role != msg_ROLE_USER && token.role != msg_ROLE_ADMIN)
        base_die(BASE_EXIT_USAGE,
                 "that token is for %s, and goes to `%s`.\nA person's comes from `fallow-coordinator invite "
                 "user`.",
                 token.role == msg_ROLE_POOL ? "another pool" : "an agent", wire_ticket_taker(&token));

    /* Saved first, so that a folder that cannot be written does not cost the token. */
    struct disp_client *client = disp_client_new_invited(&token);
    if (wire_ticket_save(fresh, &client->ticket, &why) < 0)
        base_die(BASE_EXIT_USAGE, "%s", why);
    const msg_Welcome *welcome = &disp_client_ask(client, NULL, msg_Message_welcome_tag)->welcome;

    /* The old credential may be the only way to jobs that are still running. */
    if (rename(path, previous) == 0)
        base_log("the credential that you had is now %s.", previous);
    if (rename(fresh, path) < 0)
        base_die(BASE_EXIT_USAGE, "cannot rename %s to %s: %s.", fresh, path, g_strerror(errno));
    base_log("logged in to the pool at %s as %s%s.", token.address, welcome->name,
             welcome->role == msg_ROLE_ADMIN ? ", an admin" : "");
    return BASE_EXIT_DONE;
}

const struct disp_command disp_login = {
    "login",
    "join a pool, with a token from its admin",
    "Usage: fallow login TOKEN\n"
    "Join a pool. From then on, jobs run there instead of on this machine.\n"
    "TOKEN comes from `fallow-coordinator invite user`; @FILE or - reads it from there.\n"
    "The credential is kept in ~/.config/fallow, or in $FALLOW_HOME if that is set.\n"
    "\n"
    "Example:\n"
    "  fallow login @my.token\n",
    run_login,
};
