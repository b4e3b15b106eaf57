/* What a user may know a machine by. Beside a name, plans and frozen times would show an owner's habits, so
 * all but admins get a number for a shared agent: the same throughout a job, and another in the next. */
#include <stdio.h>

#include "coordinator/peers/peer.h"
#include "wire/files/hash.h"

#define ROUNDS 4

/* A Feistel network on the id's low 16 bits: no two agents get one number, and nothing has to be stored. */
static uint32_t shuffle(const struct coord_store *store, uint64_t job, uint32_t id, bool backwards)
{
    struct {
        uint8_t secret[WIRE_SECRET_BYTES];
        uint64_t job;
        uint32_t round, half;
    } text = {.job = job};
    uint8_t halves[2] = {id & 0xff, id >> 8 & 0xff};

    memcpy(text.secret, store->secret, sizeof text.secret);
    for (uint32_t step = 0; step < ROUNDS; step++) {
        text.round = backwards ? ROUNDS - 1 - step : step;
        text.half = halves[text.round % 2];
        halves[(text.round + 1) % 2] ^= wire_hash_key(bytes_at(&text, sizeof text)) & 0xff;
    }
    return (id & ~0xffffU) | (uint32_t)halves[1] << 8 | halves[0];
}

uint32_t coord_alias_number(const struct coord_pool *pool, uint64_t job, uint32_t id)
{
    /* Results come in runs from a few agents. */
    static struct {
        uint64_t job;
        uint32_t id, number;
    } known[256];
    size_t place = (job * 31 + id) % G_N_ELEMENTS(known);

    if (known[place].job != job || known[place].id != id)
        known[place].number = shuffle(&pool->store, job, id, false) + 1;
    known[place].job = job;
    known[place].id = id;
    return known[place].number;
}

uint32_t coord_alias_id(const struct coord_pool *pool, uint64_t job, uint32_t number)
{
    return number ? shuffle(&pool->store, job, number - 1, true) : 0;
}

static void hide(const struct coord_peer *peer, uint64_t job, uint32_t id, char name[WIRE_NAME_BYTES])
{
    if (id && peer->who.role != msg_ROLE_ADMIN)
        snprintf(name, WIRE_NAME_BYTES, "machine %u", coord_alias_number(peer->pool, job, id));
}

void coord_alias_agent(const struct coord_peer *peer, uint64_t job, const struct coord_member *agent,
                       char out_name[WIRE_NAME_BYTES])
{
    g_strlcpy(out_name, agent->name, WIRE_NAME_BYTES);
    hide(peer, job, agent->user ? 0 : agent->id, out_name);
}

void coord_alias_result(const struct coord_peer *peer, msg_Result *result)
{
    hide(peer, result->attempt.job, result->shared_agent, result->agent);
    result->shared_agent = 0;
}

GString *coord_alias_results(const struct coord_peer *peer, struct bytes results)
{
    GString *list = g_string_sized_new(results.size);

    for (msg_Result result; WIRE_LIST_NEXT(&results, Result, &result);) {
        coord_alias_result(peer, &result);
        WIRE_LIST_ADD(list, Result, &result);
    }
    return list;
}
