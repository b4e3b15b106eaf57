#include "coordinator/invite.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <unistd.h>

#include "base/config.h"
#include "base/log.h"
#include "base/text.h"
#include "coordinator/ask.h"
#include "coordinator/pool.h"
#include "wire/format/ticket.h"

#define NAME_MAX_LENGTH 48
#define LONGEST_LIFE_S (3650 * 86400)

static const char help[] =
    "Usage: fallow-coordinator invite agent|user|admin|pool [OPTION...]\n"
    "Print a token that lets one desktop or one person join the running coordinator's pool,\n"
    "or another pool lend cores to it.\n"
    "It holds the pool's address, its key's fingerprint and a secret.\n"
    "\n"
    "  --state DIR          the coordinator's state folder\n"
    "  --name NAME          the name of who joins; a user's existing name adds a machine to that user\n"
    "  --address HOST:PORT  where others reach the coordinator (default: where it listens)\n"
    "  --uses N             let the token work N times (default 1)\n"
    "  --expires T          let it work for that long, such as 90d for a disk image (default 7d)\n"
    "  --for USER           a personal agent: needs no root, and takes only that user's jobs\n"
    "\n"
    "Example:\n"
    "  fallow-coordinator invite agent --uses 40 > lab.token\n";

void coord_name_take(char out[WIRE_NAME_BYTES], const char *option, const char *name)
{
    size_t length = strlen(name);

    if (length == 0 || length > NAME_MAX_LENGTH ||
        strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._@-") < length)
        base_die(BASE_EXIT_USAGE, "%s takes up to %d letters, digits and \"._@-\", not \"%s\".", option,
                 NAME_MAX_LENGTH, name);
    g_strlcpy(out, name, WIRE_NAME_BYTES);
}

static msg_Role role_named(const char *name)
{
    for (msg_Role role = msg_ROLE_AGENT; name && role <= msg_ROLE_POOL; role++)
        if (strcmp(name, wire_role_name(role)) == 0)
            return role;
    base_die(BASE_EXIT_USAGE,
             "say whom to invite: agent, user, admin or pool.\nSee `fallow-coordinator invite --help`.");
}

static void set_address(msg_Ticket *ticket, const char *address)
{
    g_autofree char *why = NULL;

    if (coord_options_check_address("--address", address, &why) < 0)
        base_die(BASE_EXIT_USAGE, "%s", why);
    g_strlcpy(ticket->address, address, sizeof ticket->address);
}

static double parse_life(const char *text)
{
    double life_s = base_text_parse_duration(text);

    if (life_s < 1 || life_s > LONGEST_LIFE_S)
        base_die(BASE_EXIT_USAGE, "--expires takes a time from 1s to 3650d, not \"%s\".", text);
    return life_s;
}

int coord_invite_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"state", required_argument, NULL, 's'},   {"name", required_argument, NULL, 'n'},
        {"address", required_argument, NULL, 'a'}, {"uses", required_argument, NULL, 'u'},
        {"expires", required_argument, NULL, 'e'}, {"for", required_argument, NULL, 'f'},
        {"help", no_argument, NULL, 'h'},          {0},
    };
    g_autofree char *default_state = base_config_daemon_state("coordinator");
    const char *state = default_state;
    msg_Invite invite = {.uses = 1};
    msg_Ticket given = {0};

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 's':
            state = optarg;
            break;
        case 'n':
            coord_name_take(invite.name, "--name", optarg);
            break;
        case 'a':
            set_address(&given, optarg);
            break;
        case 'u':
            invite.uses = (uint32_t)base_number_or_die("--uses", optarg, 1, COORD_MAX_AGENTS);
            break;
        case 'e':
            invite.life_s = parse_life(optarg);
            break;
        case 'f':
            coord_name_take(invite.for_user, "--for", optarg);
            break;
        case 'h':
            fputs(help, stdout);
            return BASE_EXIT_DONE;
        default:
            base_die_of_option(option, argv, "fallow-coordinator invite");
        }
    }
    invite.role = role_named(optind == argc - 1 ? argv[optind] : NULL);
    if (invite.for_user[0] && invite.role != msg_ROLE_AGENT)
        base_die(BASE_EXIT_USAGE, "--for makes a personal agent.\nTo name a user, use --name.");

    msg_Ticket ticket = coord_ask(state, &(msg_Message){msg_Message_invite_tag, .invite = invite})->ticket;
    if (given.address[0])
        memcpy(ticket.address, given.address, sizeof ticket.address);
    g_autofree char *token = wire_ticket_format(&ticket);
    if (puts(token) < 0 || fflush(stdout) != 0)
        base_die(BASE_EXIT_FAILED, "cannot print the token: %s.", g_strerror(errno));
    if (isatty(STDOUT_FILENO))
        base_log("it leads to %s; use it with `%s TOKEN`.", ticket.address, wire_ticket_taker(&ticket));
    return BASE_EXIT_DONE;
}
