/* `fallow share`: users' weights and usage. */
#include <getopt.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/pool/client.h"
#include "dispatcher/show.h"

static void set_weight(msg_Query *query, const char *user, const char *text)
{
    char *end;

    query->weight = (float)g_ascii_strtod(text, &end);
    if (*end || !(query->weight >= WIRE_MIN_WEIGHT && query->weight <= WIRE_MAX_WEIGHT))
        base_die(BASE_EXIT_USAGE, "a weight is a number from %g to %g, not \"%s\".", WIRE_MIN_WEIGHT,
                 WIRE_MAX_WEIGHT, text);
    if (!*user || g_strlcpy(query->user, user, sizeof query->user) >= sizeof query->user)
        base_die(BASE_EXIT_USAGE, "the pool has no user \"%s\".\n`fallow share` lists its users.", user);
}

static void print_json(struct bytes shares)
{
    json_t *list = json_array();

    for (msg_Share share; WIRE_LIST_NEXT(&shares, Share, &share);)
        json_array_append_new(
            list, json_pack("{so so so sI sI so}", "user", view_json_text(bytes_of_text(share.user)),
                            "weight", view_json_share(share.weight), "usage_cores",
                            view_json_share(share.usage_cores), "running", (json_int_t)share.running,
                            "stored_bytes", (json_int_t)share.stored_bytes, "quota_bytes",
                            share.quota_bytes < WIRE_NO_QUOTA ? json_integer((json_int_t)share.quota_bytes)
                                                              : json_null()));
    disp_json_print(list);
}

static void print_table(struct bytes shares)
{
    g_autoptr(GString) table = g_string_new("USER\tWEIGHT\tUSAGE\tRUNNING\tSTORED\tQUOTA\n");

    for (msg_Share share; WIRE_LIST_NEXT(&shares, Share, &share);) {
        g_autofree char *stored = base_text_size(share.stored_bytes),
                        *quota = base_text_size(share.quota_bytes);
        base_text_append_printable(table, bytes_of_text(share.user));
        g_string_append_printf(table, "\t%g\t%.2f\t%u\t%s\t%s\n", share.weight, share.usage_cores,
                               share.running, stored, share.quota_bytes < WIRE_NO_QUOTA ? quota : "none");
    }
    disp_table_print(table);
    puts("\nUSAGE is the mean number of cores held; a day's use counts half as much as the next.\n"
         "STORED includes delivered jobs, which give way when the quota is reached.");
}

static int run_share(const struct disp_command *command, int argc, char **argv)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'}, {"help", no_argument, NULL, 'h'}, {0}};
    msg_Message *question = WIRE_MESSAGE(query, msg_QUERY_SHARES);
    bool json = false;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1; json = true)
        if (option != 'j')
            disp_command_other_option(command, option, argv);
    if (optind < argc) {
        const char *user = argv[optind++];
        set_weight(&question->query, user,
                   disp_command_operand(command, argc, argv, "a weight after the user"));
    }

    struct bytes shares =
        disp_client_ask(disp_client_new(), question, msg_Message_share_list_tag)->share_list.shares;
    if (json)
        print_json(shares);
    else
        print_table(shares);
    return BASE_EXIT_DONE;
}

const struct disp_command disp_share = {
    "share",
    "show how the pool is shared, or set a user's weight",
    "Usage: fallow share [--json]\n"
    "       fallow share USER WEIGHT\n"
    "Show your weight, recent usage and storage; for an admin, everyone's. When users compete, cores go to\n"
    "those who have used least for their weight. An admin sets a weight, from 0.01 to 100 (default 1).\n"
    "\n"
    "Example:\n"
    "  fallow share ann 2\n",
    run_share,
};
