/* `fallow agents`: the pool's offer. */
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/pool/client.h"
#include "dispatcher/show.h"
#include "wire/format/platform.h"

static json_t *features_json(uint64_t features)
{
    json_t *names = json_array();

    for (unsigned bit = 0; wire_platform_name(bit); bit++)
        if (features >> bit & 1)
            json_array_append_new(names, json_string(wire_platform_name(bit)));
    return names;
}

static json_t *folders_json(struct bytes folders)
{
    json_t *paths = json_array();

    for (struct bytes path; wire_list_next(&folders, &path);)
        json_array_append_new(paths, view_json_text(path));
    return paths;
}

/* NULL if it is unknown, or not for this user to see. */
static json_t *outlook_json(const msg_AgentOffer *agent, uint64_t amount)
{
    return agent->has_outlook && amount ? json_integer((json_int_t)amount) : NULL;
}

static json_t *agent_json(const msg_AgentOffer *agent)
{
    const msg_Facts *facts = &agent->facts;

    return json_pack("{sI so ss sb sb sI so* so* so* sI sI so so so so so so* so* so*}", "id",
                     (json_int_t)agent->id, "name", view_json_text(bytes_of_text(agent->name)), "state",
                     view_agent_state(agent), "personal", agent->personal, "pool", agent->is_pool, "cores",
                     (json_int_t)facts->cores, "running",
                     agent->has_outlook ? json_integer(agent->running) : NULL, "free_cores",
                     agent->has_outlook ? json_integer(agent->outlook.free_cores) : NULL, "free_next_day",
                     agent->has_outlook ? view_json_share(agent->free_day) : NULL, "memory_bytes",
                     (json_int_t)facts->memory_bytes, "disk_bytes", (json_int_t)facts->disk_bytes, "index",
                     json_real((long)(facts->index * 100) / 100.0), "architecture",
                     view_json_text(bytes_of_text(facts->architecture)), "libc",
                     view_json_text(bytes_of_text(facts->libc)), "features",
                     features_json(facts->platform.features), "folders", folders_json(facts->folders),
                     "link_bytes_per_s", outlook_json(agent, agent->outlook.link_bytes_per_s),
                     "free_memory_bytes", outlook_json(agent, agent->outlook.memory_bytes), "free_disk_bytes",
                     outlook_json(agent, agent->outlook.disk_bytes));
}

static void print_table(const msg_Offer *offer)
{
    g_autoptr(GString) table = g_string_new("NAME\tSTATE\tCORES\tRUNNING\tINDEX\tMEMORY\tSYSTEM\n");
    struct bytes agents = offer->agents;

    for (msg_AgentOffer agent; WIRE_LIST_NEXT(&agents, AgentOffer, &agent);) {
        g_autofree char *memory = base_text_size(agent.facts.memory_bytes);
        g_autofree char *system = g_strdup_printf("%s, %s", agent.facts.architecture, agent.facts.libc);
        g_autofree char *running = agent.has_outlook ? g_strdup_printf("%u", agent.running) : g_strdup("-");
        base_text_append_printable(table, bytes_of_text(agent.name));
        g_string_append_printf(table, "%s\t%s\t%u\t%s\t%.2f\t%s\t",
                               agent.personal  ? " (personal)"
                               : agent.is_pool ? " (pool)"
                                               : "",
                               view_agent_state(&agent), agent.facts.cores, running, agent.facts.index,
                               memory);
        base_text_append_printable(table, bytes_of_text(system));
        g_string_append_c(table, '\n');
    }
    disp_table_print(table);
    printf("\nOwners leave %u core%s to the pool now.\n", offer->free_cores, base_plural(offer->free_cores));
}

static int run_agents(const struct disp_command *command, int argc, char **argv)
{
    bool json = false;

    disp_command_parse(command, argc, argv, NULL, &json);
    const msg_Offer *offer =
        &disp_client_ask(disp_client_new(), WIRE_MESSAGE(query, msg_QUERY_OFFER), msg_Message_offer_tag)
             ->offer;

    if (json) {
        json_t *list = json_array();
        struct bytes agents = offer->agents;
        for (msg_AgentOffer agent; WIRE_LIST_NEXT(&agents, AgentOffer, &agent);)
            json_array_append_new(list, agent_json(&agent));
        disp_json_print(list);
    } else if (offer->agents.size) {
        print_table(offer);
    } else {
        base_log("the pool has no agents yet.\nIts admin adds one with `fallow-agentd --join TOKEN`.");
    }
    return BASE_EXIT_DONE;
}

const struct disp_command disp_agents = {
    "agents",
    "list the pool's machines",
    "Usage: fallow agents [--json]\n"
    "List the machines that can run your tasks. INDEX is a core's speed over the reference core's.\n"
    "A quarantined machine has been failing tasks that succeed elsewhere; it is tried again later.\n"
    "Only admins see what each machine runs, and which are yielding to their owners.\n"
    "\n"
    "Example:\n"
    "  fallow agents --json | jq -r '.[] | select(.state == \"offline\") | .name'\n",
    run_agents,
};
