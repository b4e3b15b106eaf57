/* A desktop owner's commands: `fallow here`, `pause`, `resume` and `limit`. Each goes to every agent here. */
#include <getopt.h>
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/hours.h"
#include "base/log.h"
#include "base/text.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/pool/desk.h"
#include "dispatcher/show.h"

#define PAUSE_MAX_S (366 * 86400.0)

static const struct {
    const char *key, *sentence;
} reasons[] = {
    [msg_REASON_NONE] = {"free", "The machine is idle."},
    [msg_REASON_PAUSED] = {"paused", "It is paused; `fallow resume` ends that."},
    [msg_REASON_QUIET_HOURS] = {"quiet_hours", "These are your quiet hours."},
    [msg_REASON_OUTSIDE_HOURS] = {"outside_hours", "It is outside the hours that the admin set."},
    [msg_REASON_ON_BATTERY] = {"on_battery", "The machine is on battery."},
    [msg_REASON_HOT] = {"hot", "The machine is hot."},
    [msg_REASON_SHORT_OF_MEMORY] = {"short_of_memory", "Memory is short."},
    [msg_REASON_SHORT_OF_DISK] = {"short_of_disk", "The disk is nearly full."},
    [msg_REASON_FAULT] = {"fault", "A task could not be run here; the agent's log says why."},
    [msg_REASON_OWNER_PRESENT] = {"owner_present", "Someone is using a session."},
    [msg_REASON_OWNER_BUSY] = {"owner_busy", "The machine is in use, or was a moment ago."},
    [msg_REASON_BESIDE_JOB] = {"beside_job",
                               "A steady job of yours is running, and guests keep off its cores."},
};

static size_t reason_of(const msg_Desk *desk)
{
    return (size_t)desk->reason < G_N_ELEMENTS(reasons) ? desk->reason : msg_REASON_FAULT;
}

static json_t *desk_json(const msg_Desk *desk)
{
    double until_unix_s = desk->terms.paused_until_unix_s;
    json_t *guests = json_array();
    struct bytes list = desk->guests;

    for (msg_Guest guest; WIRE_LIST_NEXT(&list, Guest, &guest);) {
        g_autofree char *command = view_command_text(&guest.spec);
        json_array_append_new(guests, json_pack("{so sI sI ss si sb sI}", "user", view_json_text(guest.user),
                                                "job", (json_int_t)guest.attempt.job, "task",
                                                (json_int_t)guest.attempt.task + 1, "command", command,
                                                "cores", (int)guest.cores, "frozen", guest.frozen, "seconds",
                                                (json_int_t)guest.run_s));
    }
    return json_pack(
        "{so so sb so so si si ss sb so si so so}", "name", view_json_text(desk->name), "pool",
        view_json_text(desk->pool), "connected", desk->connected, "policy", view_json_text(desk->policy),
        "hours", view_json_text(desk->hours), "cores", (int)desk->cores, "free_cores", (int)desk->free_cores,
        "reason", reasons[reason_of(desk)].key, "frozen", desk->frozen, "paused_until",
        isfinite(until_unix_s) && until_unix_s > base_unix_s() ? json_real(until_unix_s) : json_null(),
        "max_cores", (int)(desk->terms.max_cores ? desk->terms.max_cores : desk->cores), "quiet_hours",
        view_json_text(bytes_of_text(desk->terms.quiet_hours)), "guests", guests);
}

static void print_setting(const char *label, struct bytes value)
{
    g_autofree char *text = base_text_printable(value);
    if (*text)
        printf("%-13s%s\n", label, text);
}

static void print_guests(const msg_Desk *desk)
{
    g_autoptr(GString) table = g_string_new("FOR\tJOB\tTASK\tCORES\tSTATE\tTIME\tCOMMAND\n");
    struct bytes list = desk->guests;

    for (msg_Guest guest; WIRE_LIST_NEXT(&list, Guest, &guest);) {
        g_autofree char *command = view_command_summary(&guest.spec), *time = base_text_duration(guest.run_s);
        base_text_append_printable(table, guest.user);
        g_string_append_printf(table, "\t%lu\t%lu\t%u\t%s\t%s\t%s\n", guest.attempt.job,
                               guest.attempt.task + 1, guest.cores, guest.frozen ? "frozen" : "running", time,
                               command);
    }
    if (desk->guests.size == 0) {
        puts(!desk->connected   ? "No guests: the pool cannot be reached."
             : desk->free_cores ? "No guests: the pool has no work for it."
                                : "No guests.");
        return;
    }
    putchar('\n');
    disp_table_print(table);
}

static void print_desk(const msg_Desk *desk)
{
    double pause_s = desk->terms.paused_until_unix_s - base_unix_s();
    g_autofree char *left = base_text_duration(pause_s), *pause = g_strconcat("for another ", left, NULL);
    g_autofree char *cap =
        g_strdup_printf("%u core%s", desk->terms.max_cores, base_plural(desk->terms.max_cores));

    printf("Lending %u of %u core%s. %s\n", desk->free_cores, desk->cores, base_plural(desk->cores),
           reasons[reason_of(desk)].sentence);
    print_guests(desk);
    putchar('\n');
    print_setting("agent", desk->name);
    print_setting("pool", desk->pool);
    print_setting("policy", desk->policy);
    print_setting("hours", desk->hours);
    print_setting("paused", bytes_of_text(isinf(pause_s) ? "until resumed" : pause_s > 0 ? pause : ""));
    print_setting("your cap", bytes_of_text(desk->terms.max_cores ? cap : ""));
    print_setting("quiet hours", bytes_of_text(desk->terms.quiet_hours));
    print_setting("sleep",
                  bytes_of_text(desk->keeps_awake
                                    ? "held off while idle on mains power; yours to ask for at any time"
                                : desk->has_slept ? "the machine sleeps, and lends nothing meanwhile"
                                                  : ""));
}

static int send_request(msg_OwnerRequest request, bool json)
{
    g_autoptr(GArray) agents = disp_desk_connect();
    g_autoptr(GString) storage = g_string_new(NULL);
    json_t *list = json ? json_array() : NULL;
    int status = BASE_EXIT_DONE;

    if (agents->len == 0 && (request.sets_pause || request.sets_cores || request.sets_quiet_hours))
        base_die(
            BASE_EXIT_UNREACHABLE,
            "no agent runs on this machine, so there is nothing to change.\nTry again when it has started.");
    if (agents->len == 0 && !json)
        puts("No agent runs on this machine: it lends nothing to a pool.");

    request.has_terms = true;
    for (guint i = 0; i < agents->len; i++) {
        msg_Message question = {msg_Message_owner_request_tag, .owner_request = request};
        msg_Message reply;
        if (!disp_desk_ask(g_array_index(agents, int, i), &question, storage, &reply)) {
            status = BASE_EXIT_UNREACHABLE;
            continue;
        }

        msg_Desk desk = reply.desk;
        if (json) {
            json_array_append_new(list, desk_json(&desk));
        } else {
            fputs(i ? "\n" : "", stdout);
            print_desk(&desk);
        }
        if (desk.unsaved.size) {
            base_log("the agent cannot save this, and will forget it when it restarts: %.*s.",
                     (int)desk.unsaved.size, desk.unsaved.data);
            status = BASE_EXIT_FAILED;
        }
    }
    if (json)
        disp_json_print(list);
    return status;
}

static int run_here(const struct disp_command *command, int argc, char **argv)
{
    bool json = false;

    disp_command_parse(command, argc, argv, NULL, &json);
    return send_request((msg_OwnerRequest){0}, json);
}

static int run_pause(const struct disp_command *command, int argc, char **argv)
{
    const char *length = disp_command_parse(command, argc, argv, argc > 1 ? "a duration" : NULL, NULL);
    double length_s = length ? base_text_parse_duration(length) : INFINITY;

    if (length && !(length_s > 0 && length_s <= PAUSE_MAX_S))
        base_die(BASE_EXIT_USAGE,
                 "a pause lasts a time such as 90s, 15m, 2h or 3d, up to a year, not \"%s\".\n"
                 "With no time, it lasts until `fallow resume`.",
                 length);
    return send_request((msg_OwnerRequest){.terms = {base_unix_s() + length_s}, .sets_pause = true}, false);
}

static int run_resume(const struct disp_command *command, int argc, char **argv)
{
    disp_command_parse(command, argc, argv, NULL, NULL);
    return send_request((msg_OwnerRequest){.sets_pause = true}, false);
}

static int run_limit(const struct disp_command *command, int argc, char **argv)
{
    static const struct option options[] = {{"cores", required_argument, NULL, 'c'},
                                            {"quiet", required_argument, NULL, 'q'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    msg_OwnerRequest request = {0};

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'c') {
            request.sets_cores = true;
            request.terms.max_cores =
                strcmp(optarg, "all") == 0
                    ? 0
                    : (uint32_t)base_number_or_die("--cores", optarg, 1, WIRE_MAX_CORES);
        } else if (option == 'q') {
            request.sets_quiet_hours = true;
            if (strcmp(optarg, "none") != 0)
                base_hours_or_die("--quiet", optarg);
            g_strlcpy(request.terms.quiet_hours, strcmp(optarg, "none") != 0 ? optarg : "",
                      sizeof request.terms.quiet_hours);
        } else {
            disp_command_other_option(command, option, argv);
        }
    }
    disp_command_operand(command, argc, argv, NULL);
    return send_request(request, false);
}

const struct disp_command disp_here = {
    "here",
    "show what this machine runs for the pool, and why",
    "Usage: fallow here [--json]\n"
    "Show what runs on this machine for the pool, for whom, and why it is or is not running.\n"
    "\n"
    "Example:\n"
    "  fallow here\n",
    run_here,
};

const struct disp_command disp_pause = {
    "pause",
    "stop lending this machine",
    "Usage: fallow pause [TIME]\n"
    "Stop lending this machine for TIME (90s, 15m, 2h, 3d), or until `fallow resume`. It needs no root,\n"
    "and outlasts a reboot. Through a pause of up to 15 minutes guests wait frozen; otherwise they leave.\n"
    "\n"
    "Example:\n"
    "  fallow pause 2h\n",
    run_pause,
};

const struct disp_command disp_resume = {
    "resume",
    "end a pause",
    "Usage: fallow resume\n"
    "Lend this machine again after `fallow pause`.\n"
    "\n"
    "Example:\n"
    "  fallow resume\n",
    run_resume,
};

const struct disp_command disp_limit = {
    "limit",
    "cap this machine's cores, or set quiet hours",
    "Usage: fallow limit [--cores N|all] [--quiet HOURS|none]\n"
    "Set how much of this machine is lent. It needs no root, and outlasts a reboot.\n"
    "\n"
    "  --cores N      lend at most N cores\n"
    "  --quiet HOURS  lend nothing then, as in \"9-17\" or \"mon-fri 08:30-18:00, sat\"\n"
    "\n"
    "Example:\n"
    "  fallow limit --cores 4 --quiet 'mon-fri 9-17'\n",
    run_limit,
};
