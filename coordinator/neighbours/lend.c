#include "coordinator/neighbours/lend.h"

#include <getopt.h>
#include <stdio.h>

#include "base/config.h"
#include "base/log.h"
#include "base/text.h"
#include "coordinator/ask.h"
#include "coordinator/invite.h"
#include "view/json.h"
#include "wire/format/ticket.h"

#define LOOK_US 50000
#define MAX_LOOKS 200

static const char help[] =
    "Usage: fallow-coordinator lend [NAME CORES [TOKEN]] [--json] [--state DIR]\n"
    "Lend up to CORES cores to another pool, whenever this pool's own jobs leave them idle.\n"
    "NAME is what you call it. TOKEN, from its admin's `fallow-coordinator invite pool`, is needed\n"
    "only the first time; @FILE or - reads it from there. 0 cores ends the lending.\n"
    "With no NAME, list the pools that this one lends to.\n"
    "\n"
    "  --json       list them as JSON\n"
    "  --state DIR  the coordinator's state folder\n"
    "\n"
    "Example:\n"
    "  fallow-coordinator lend physics 40 @physics.token\n";

static struct bytes ask(const char *state, const msg_Neighbour *neighbour)
{
    return coord_ask(state, &(msg_Message){msg_Message_neighbour_tag, .neighbour = *neighbour})
        ->neighbours.items;
}

static void print_json(struct bytes list)
{
    json_auto_t *array = json_array();

    for (msg_Neighbour each; WIRE_LIST_NEXT(&list, Neighbour, &each);)
        json_array_append_new(
            array, json_pack("{ss so sI sI sI sI sb so}", "name", each.name, "address",
                             view_json_text(bytes_of_text(each.ticket.address)), "cores",
                             (json_int_t)each.cores, "used_cores", (json_int_t)each.used_cores, "tasks",
                             (json_int_t)each.tasks, "link_bytes_per_s", (json_int_t)each.link_bytes_per_s,
                             "connected", each.is_connected, "trouble", view_json_text(each.trouble)));
    json_dumpf(array, stdout, JSON_INDENT(2));
    putchar('\n');
}

static void print_one(const msg_Neighbour *neighbour)
{
    g_autofree char *address = base_text_printable(bytes_of_text(neighbour->ticket.address));
    g_autofree char *trouble = base_text_printable(neighbour->trouble),
                    *rate = base_text_size(neighbour->link_bytes_per_s);

    printf("%s at %s uses %u of %u core%s; ", neighbour->name, address, neighbour->used_cores,
           neighbour->cores, base_plural(neighbour->cores));
    if (neighbour->is_connected)
        printf("%lu task%s done, and its link carries %s a second\n", neighbour->tasks,
               base_plural(neighbour->tasks), rate);
    else
        printf("not connected: %s\n", *trouble ? trouble : "it has not answered yet");
}

static msg_Neighbour parse_change(char **words)
{
    msg_Neighbour change = {.cores = (uint32_t)base_number_or_die("CORES", words[1], 0, WIRE_MAX_CORES),
                            .has_ticket = words[2]};
    g_autofree char *why = NULL;

    coord_name_take(change.name, "NAME", words[0]);
    if (words[2] && wire_ticket_from_argument(words[2], &change.ticket, &why) < 0)
        base_die(BASE_EXIT_USAGE, "%s", why);
    if (words[2] && change.ticket.role != msg_ROLE_POOL)
        base_die(BASE_EXIT_USAGE,
                 "that token is for the role \"%s\".\nAsk for one from `fallow-coordinator invite pool`.",
                 wire_role_name(change.ticket.role));
    return change;
}

static int change(const char *state, char **words)
{
    msg_Neighbour asked = parse_change(words), now = {0};
    struct bytes list = ask(state, &asked);

    if (!asked.cores) {
        printf("%s gets no more cores; its tasks that ran here go back to it\n", asked.name);
        return BASE_EXIT_DONE;
    }
    for (int look = 0; look < MAX_LOOKS; look++, list = ask(state, &(msg_Neighbour){0})) {
        while (WIRE_LIST_NEXT(&list, Neighbour, &now) && strcmp(now.name, asked.name) != 0)
            ;
        if (now.is_connected || now.trouble.size || look == MAX_LOOKS - 1)
            break;
        g_usleep(LOOK_US);
    }
    print_one(&now);
    if (!now.is_connected)
        base_die(BASE_EXIT_UNREACHABLE,
                 "the coordinator keeps trying.\nGive it a new token, or give up with "
                 "`fallow-coordinator lend %s 0`.",
                 asked.name);
    return BASE_EXIT_DONE;
}

int coord_lend_main(int argc, char **argv)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'},
                                            {"state", required_argument, NULL, 's'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    g_autofree char *default_state = base_config_daemon_state("coordinator");
    const char *state = default_state;
    bool json = false;

    setlinebuf(stdout);
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'h')
            return fputs(help, stdout) < 0;
        if (option != 's' && option != 'j')
            base_die_of_option(option, argv, "fallow-coordinator lend");
        state = option == 's' ? optarg : state;
        json |= option == 'j';
    }
    if (argc - optind == 2 || argc - optind == 3)
        return change(state, argv + optind);
    if (argc > optind)
        base_die(BASE_EXIT_USAGE, "the call is `fallow-coordinator lend NAME CORES [TOKEN]`.\nSee "
                                  "`fallow-coordinator lend --help`.");

    struct bytes list = ask(state, &(msg_Neighbour){0});
    if (json)
        print_json(list);
    else if (!list.size)
        puts("this pool lends to no other");
    for (msg_Neighbour each; !json && WIRE_LIST_NEXT(&list, Neighbour, &each);)
        print_one(&each);
    return BASE_EXIT_DONE;
}
