/* Which agents have which inputs, and so how long a task would wait for its own. It is only a guess: an agent
 * is taken to keep what it was sent for, and a restart of the coordinator forgets it all. */
#include "coordinator/peers/agent.h"
#include "coordinator/queue/queue.h"
#include "wire/files/hash.h"

/* Of each agent; past this, what it has is learned anew. */
#define MAX_KEYS 4096
/* Smaller cargoes are not remembered. */
#define LEAST_BYTES 1e5
/* Until the agent has measured its link. */
#define GIGABIT_BYTES_PER_S 1e8F

/* Hashed, or a user could choose a blob with the key of another's file, and read off a quote who has it. */
static uint64_t key_of(const msg_Blob *blob, uint32_t user)
{
    uint8_t text[WIRE_HASH_BYTES + sizeof user], hash[WIRE_HASH_BYTES];
    uint64_t key;

    memcpy(text, blob->hash, WIRE_HASH_BYTES);
    memcpy(text + WIRE_HASH_BYTES, &user, sizeof user);
    wire_hash_bytes(bytes_at(text, sizeof text), hash);
    memcpy(&key, hash, sizeof key);
    return key;
}

struct coord_cargo coord_cargo_of(struct bytes inputs, uint32_t user)
{
    struct coord_cargo cargo = {0};
    double listed_bytes = 0;

    for (msg_Input input; WIRE_LIST_NEXT(&inputs, Input, &input);) {
        float size = (float)wire_input_size(&input);
        uint64_t key = size > cargo.sizes[COORD_CARGO_FILES - 1] ? key_of(&input.blob, user) : 0;
        cargo.all_bytes += (double)wire_input_size(&input);
        for (int i = 0; i < COORD_CARGO_FILES; i++) {
            if (size > cargo.sizes[i]) {
                struct coord_cargo before = cargo;
                cargo.keys[i] = key;
                cargo.sizes[i] = size;
                key = before.keys[i];
                size = before.sizes[i];
            }
        }
    }
    for (int i = 1; i < COORD_CARGO_FILES; i++)
        listed_bytes += cargo.sizes[i];
    cargo.sizes[0] = (float)(cargo.all_bytes - listed_bytes);
    return cargo;
}

void coord_cargo_note(const struct coord_cargo *cargo, struct coord_agent *agent)
{
    if (cargo->all_bytes < LEAST_BYTES)
        return;
    if (g_hash_table_size(agent->cargo) >= MAX_KEYS)
        g_hash_table_remove_all(agent->cargo);
    for (int i = 0; i < COORD_CARGO_FILES && cargo->sizes[i] > 0; i++)
        g_hash_table_add(agent->cargo, GSIZE_TO_POINTER(cargo->keys[i]));
}

float coord_cargo_fetch_s(const struct coord_cargo *cargo, const struct coord_agent *agent)
{
    float missing_bytes = 0;

    for (int i = 0; cargo->all_bytes >= LEAST_BYTES && i < COORD_CARGO_FILES && cargo->sizes[i] > 0; i++)
        missing_bytes +=
            g_hash_table_contains(agent->cargo, GSIZE_TO_POINTER(cargo->keys[i])) ? 0 : cargo->sizes[i];
    return missing_bytes / (agent->outlook.link_bytes_per_s > 0 ? (float)agent->outlook.link_bytes_per_s
                                                                : GIGABIT_BYTES_PER_S);
}
