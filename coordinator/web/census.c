/* The pool now: its agents counted, and one by one. Each is told as `fallow agents` tells it to this visitor.
 */
#include "coordinator/web/page.h"
#include "view/agent.h"

void coord_tally(json_t *counts, const char *key)
{
    json_object_set_new(counts, key, json_integer(json_integer_value(json_object_get(counts, key)) + 1));
}

struct coord_census coord_census_take(const struct coord_request *request, struct bytes offers)
{
    struct coord_census census = {
        json_pack("{si si si si}", "online", 0, "draining", 0, "quarantined", 0, "offline", 0)};

    if (request->who.role == msg_ROLE_ADMIN)
        json_object_update_new(census.states, json_pack("{si si}", "yielding", 0, "drained", 0));
    for (msg_AgentOffer offer; WIRE_LIST_NEXT(&offers, AgentOffer, &offer);) {
        coord_query_complete_offer(request->pool, &request->who, &offer, &census.totals);
        census.n_connected += offer.online;
        census.cores += offer.online ? offer.facts.cores : 0;
        coord_tally(census.states, view_agent_state(&offer));
    }
    return census;
}

static json_t *machine_json(const msg_AgentOffer *offer)
{
    const msg_Facts *facts = &offer->facts;
    g_autofree char *system = g_strdup_printf("%s, %s", facts->architecture, facts->libc);
    json_t *machine =
        json_pack("{so ss sb sb sI so sI so}", "name", view_json_text(bytes_of_text(offer->name)), "state",
                  view_agent_state(offer), "personal", offer->personal, "pool", offer->is_pool, "cores",
                  (json_int_t)facts->cores, "index", view_json_share(facts->index), "memory_bytes",
                  (json_int_t)facts->memory_bytes, "system", view_json_text(bytes_of_text(system)));

    if (offer->has_outlook)
        json_object_update_new(machine, json_pack("{sI sI so}", "running", (json_int_t)offer->running,
                                                  "free_cores", (json_int_t)offer->outlook.free_cores,
                                                  "free_next_day", view_json_share(offer->free_day)));
    return machine;
}

static json_t *machines_json(const struct coord_request *request)
{
    json_t *machines = json_array();
    struct bytes offers = bytes_of(request->out);

    for (msg_AgentOffer offer; WIRE_LIST_NEXT(&offers, AgentOffer, &offer);) {
        coord_query_complete_offer(request->pool, &request->who, &offer, &(msg_Offer){0});
        json_array_append_new(machines, machine_json(&offer));
    }
    return machines;
}

static void read_agents(struct coord_visit *visit, struct coord_store *store)
{
    coord_store_list_agents(store, &visit->request.who, visit->request.out);
}

static void write_pool(struct coord_visit *visit)
{
    struct coord_census census = coord_census_take(&visit->request, bytes_of(visit->request.out));

    coord_visit_reply_json(visit,
                           json_pack("{so sI sI sI sI so}", "states", census.states, "connected",
                                     (json_int_t)census.n_connected, "cores", (json_int_t)census.cores,
                                     "free_cores", (json_int_t)census.totals.free_cores, "running",
                                     (json_int_t)census.totals.running, "week", coord_capacity_json(visit)));
}

static void write_machines(struct coord_visit *visit)
{
    coord_visit_reply_json(visit, json_pack("{so}", "machines", machines_json(&visit->request)));
}

const struct coord_page coord_page_pool = {"GET", "/api/pool", msg_PASS_SESSION, read_agents, write_pool};
const struct coord_page coord_page_machines = {"GET", "/api/machines", msg_PASS_SESSION, read_agents,
                                               write_machines};
