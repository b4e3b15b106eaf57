#include "coordinator/admin.h"

#include <errno.h>
#include <getopt.h>
#include <jansson.h>
#include <stdio.h>

#include "base/config.h"
#include "base/log.h"
#include "base/text.h"
#include "coordinator/ask.h"
#include "coordinator/backup.h"
#include "coordinator/store/store.h"
#include "wire/format/ticket.h"

#define STATE_HELP "  --state DIR  the coordinator's state folder\n"
#define ROW "%-12s  %-5s  %-*s  %-*s  %s\n"

struct call {
    const char *state;
    char **operands;
    bool json;
};

struct command {
    const char *name;
    void (*run)(const struct call *call);
    int n_operands;
    const char *operands, *help;
};

static char *id_of(const msg_Credential *credential)
{
    return g_strdup_printf("%s:%u", credential->uses_left ? "token" : "member", credential->id);
}

static char *state_of(const msg_Credential *credential)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_local((gint64)credential->unix_s);
    g_autofree char *when = g_date_time_format(time, "%Y-%m-%d %H:%M");

    if (credential->uses_left)
        return g_strdup_printf("%u use%s left, until %s", credential->uses_left,
                               base_plural(credential->uses_left), when);
    return g_strdup_printf("joined %s%s", when, credential->connected ? ", connected" : "");
}

static void print_table(struct bytes list)
{
    int width = (int)strlen("NAME");
    msg_Credential each;

    for (struct bytes rest = list; WIRE_LIST_NEXT(&rest, Credential, &each);)
        width = MAX(width, (int)MAX(strlen(each.name), strlen(each.user)));
    printf(ROW, "ID", "ROLE", width, "NAME", width, "USER", "STATE");
    while (WIRE_LIST_NEXT(&list, Credential, &each)) {
        g_autofree char *id = id_of(&each), *state = state_of(&each);
        printf(ROW, id, wire_role_name(each.role), width, *each.name ? each.name : "-", width,
               *each.user ? each.user : "-", state);
    }
}

static void print_json(struct bytes list)
{
    json_auto_t *array = json_array();

    for (msg_Credential each; WIRE_LIST_NEXT(&list, Credential, &each);) {
        g_autofree char *id = id_of(&each);
        json_t *object = json_pack("{ss ss ss? ss? sI}", "id", id, "role", wire_role_name(each.role), "name",
                                   *each.name ? each.name : NULL, "user", *each.user ? each.user : NULL,
                                   each.uses_left ? "expires" : "joined", (json_int_t)each.unix_s);
        json_object_set_new(object, each.uses_left ? "uses_left" : "connected",
                            each.uses_left ? json_integer(each.uses_left) : json_boolean(each.connected));
        json_array_append_new(array, object);
    }
    json_dumpf(array, stdout, JSON_INDENT(2));
    putchar('\n');
}

static void print_revoked(const msg_Roster *roster)
{
    struct bytes list = roster->credentials;

    if (list.size == 0)
        puts("no credential or token was left to revoke");
    for (msg_Credential each; WIRE_LIST_NEXT(&list, Credential, &each);) {
        g_autofree char *id = id_of(&each);
        printf("revoked %s (%s%s%s)\n", id, wire_role_name(each.role), *each.name ? " " : "", each.name);
    }
    if (roster->cancelled_jobs)
        printf("cancelled %u job%s\n", roster->cancelled_jobs, base_plural(roster->cancelled_jobs));
}

static void print_quota(struct bytes shares)
{
    for (msg_Share share; WIRE_LIST_NEXT(&shares, Share, &share);) {
        g_autofree char *stored = base_text_size(share.stored_bytes),
                        *quota = base_text_size(share.quota_bytes);
        printf("%s stores %s; quota: %s\n", share.user, stored,
               share.quota_bytes < WIRE_NO_QUOTA ? quota : "none");
    }
}

static uint64_t parse_quota(const char *text)
{
    uint64_t size_bytes = g_ascii_strcasecmp(text, "none") == 0 ? WIRE_NO_QUOTA : base_text_parse_size(text);

    /* A bare "200" is far more likely a forgotten unit than a wish. */
    if (size_bytes < MIB)
        base_die(BASE_EXIT_USAGE, "a quota is a size of 1M or more, such as 200G, or \"none\"; not \"%s\".",
                 text);
    return size_bytes;
}

static const msg_Message *change_access(const struct call *call, msg_ChangeKind kind, const char *name,
                                        uint64_t quota_bytes)
{
    msg_Message *question = WIRE_MESSAGE(access_change, kind, .quota_bytes = quota_bytes);

    g_strlcpy(question->access_change.name, name, sizeof question->access_change.name);
    return coord_ask(call->state, question);
}

static void list_credentials(const struct call *call)
{
    (call->json ? print_json
                : print_table)(change_access(call, msg_CHANGE_NOTHING, "", 0)->roster.credentials);
}

static void revoke_named(const struct call *call)
{
    print_revoked(&change_access(call, msg_CHANGE_REVOKE, call->operands[0], 0)->roster);
}

static void remove_agent(const struct call *call)
{
    g_autofree char *name = g_strconcat("agent:", call->operands[0], NULL);
    print_revoked(&change_access(call, msg_CHANGE_REMOVE, name, 0)->roster);
}

static void set_quota(const struct call *call)
{
    if (g_str_has_prefix(call->operands[0], COORD_NEIGHBOUR_PREFIX))
        base_die(BASE_EXIT_USAGE, "a neighbouring pool has a fixed room for files, and no quota.\n"
                                  "To give it less, lower its cores with `fallow-coordinator lend`.");
    print_quota(change_access(call, msg_CHANGE_QUOTA, call->operands[0], parse_quota(call->operands[1]))
                    ->share_list.shares);
}

/* Returns the number of tasks that the agent held. */
static uint32_t change_service(const struct call *call, msg_Service service)
{
    msg_Message *question = WIRE_MESSAGE(service_change, .service = service);

    g_strlcpy(question->service_change.name, call->operands[0], sizeof question->service_change.name);
    return coord_ask(call->state, question)->service_change.tasks;
}

static void drain(const struct call *call)
{
    uint32_t tasks = change_service(call, msg_SERVICE_DRAINING);
    printf("%s gets no more tasks, and has %u to finish\n", call->operands[0], tasks);
}

static void quarantine(const struct call *call)
{
    uint32_t tasks = change_service(call, msg_SERVICE_QUARANTINED);
    printf("%s is quarantined; %u task%s will run elsewhere\n", call->operands[0], tasks, base_plural(tasks));
}

static void reinstate(const struct call *call)
{
    change_service(call, msg_SERVICE_IN);
    printf("%s takes tasks again\n", call->operands[0]);
}

static void back_up(const struct call *call)
{
    coord_backup_make(call->state, call->operands[0]);
}

static void restore(const struct call *call)
{
    coord_backup_restore(call->operands[0], call->state);
}

#define ENDING(example) "\n" STATE_HELP "\nExample:\n  fallow-coordinator " example "\n"

static const struct command commands[] = {
    {"credentials", list_credentials, 0, "[--json]",
     "List the pool's members, and the tokens that can still be used.\n" ENDING("credentials --json")},
    {"revoke", revoke_named, 1, "NAME|ID",
     "Shut someone out at once, and void the tokens that could let them back in.\n"
     "\n"
     "  a user's name    all their credentials and personal agents; their unfinished jobs are cancelled\n"
     "  an agent's name  that agent, and those cloned from it; their tasks run elsewhere\n"
     "  member:N         one credential, such as a lost laptop's; its user's jobs go on\n"
     "  token:N          one token; those who have joined with it stay\n"
     "\n"
     "Write user:NAME or agent:NAME if both have the name. `fallow-coordinator credentials` lists "
     "all.\n" ENDING("revoke ann")},
    {"quota", set_quota, 2, "USER SIZE",
     "Set how much a user may keep on the coordinator (default 50G); `none` lifts the limit.\n"
     "It covers inputs, values, results and checkpoints. `fallow share` shows its use.\n" ENDING(
         "quota ann 200G")},
    {"drain", drain, 1, "AGENT",
     "Let an agent finish its tasks, and give it no more until `reinstate`. Running this again tells how\n"
     "many it has left.\n" ENDING("drain lab-7")},
    {"quarantine", quarantine, 1, "AGENT",
     "Stop an agent's tasks at once, run them elsewhere, and take no result from it until "
     "`reinstate`.\n" ENDING("quarantine lab-7")},
    {"reinstate", reinstate, 1, "AGENT",
     "Put a drained or quarantined agent back in service.\n" ENDING("reinstate lab-7")},
    {"remove", remove_agent, 1, "AGENT",
     "Take an agent out of the pool for good. Its tasks run elsewhere; `drain` it first to let them "
     "end.\n" ENDING("remove lab-7")},
    {"backup", back_up, 1, "FOLDER",
     "Copy the pool's key, credentials, jobs, results and files to a new folder, as they are at one moment.\n"
     "The coordinator may be running. Keep the backup as private as the state itself.\n" ENDING(
         "backup /srv/backup/fallow-monday")},
    {"restore", restore, 1, "FOLDER",
     "Make a backup the state of a stopped coordinator, here or on a new machine with the old one's "
     "address.\n"
     "What the state folder held is kept inside it.\n" ENDING("restore /srv/backup/fallow-monday")},
};

static const struct command *command_named(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
    return NULL;
}

bool coord_admin_has_command(const char *name)
{
    return command_named(name);
}

int coord_admin_main(int argc, char **argv)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'},
                                            {"state", required_argument, NULL, 's'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    const struct command *command = command_named(argv[0]);
    g_autofree char *usage = g_strconcat("fallow-coordinator ", command->name, NULL);
    g_autofree char *default_state = base_config_daemon_state("coordinator");
    struct call call = {default_state};

    for (int option; (option = getopt_long(argc, argv, ":h", options + (command->run != list_credentials),
                                           NULL)) != -1;) {
        if (option == 's') {
            call.state = optarg;
        } else if (option == 'j') {
            call.json = true;
        } else if (option == 'h') {
            printf("Usage: %s %s [--state DIR]\n%s", usage, command->operands, command->help);
            return BASE_EXIT_DONE;
        } else {
            base_die_of_option(option, argv, usage);
        }
    }
    if (argc - optind != command->n_operands)
        base_die(BASE_EXIT_USAGE, "the call is `%s %s`.\nSee `%s --help`.", usage, command->operands, usage);
    call.operands = argv + optind;
    command->run(&call);
    if (fflush(stdout) != 0 && errno != EPIPE)
        base_die(BASE_EXIT_FAILED, "cannot write to stdout: %s.", g_strerror(errno));
    return BASE_EXIT_DONE;
}
