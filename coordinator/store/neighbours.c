#include "coordinator/store/neighbours.h"

#include "wire/net/tls.h"

void coord_store_visit_neighbours(struct coord_store *store, coord_neighbour_visitor *visit, void *context)
{
    AUTO_RESET sqlite3_stmt *row = SQL_QUERY(store->sql, "SELECT user, neighbour FROM neighbour");

    for (msg_Neighbour each; base_sql_row(row);)
        if (WIRE_DECODE(base_sql_bytes(row, 1), Neighbour, &each))
            visit(context, (uint32_t)base_sql_uint(row, 0), &each);
}

struct search {
    const msg_Neighbour *asked;
    msg_Neighbour namesake, twin; /* the second has the same key */
};

static void compare(void *context, uint32_t user, const msg_Neighbour *stored)
{
    struct search *search = context;

    if (strcmp(stored->name, search->asked->name) == 0)
        search->namesake = *stored;
    else if (memcmp(stored->ticket.pin, search->asked->ticket.pin, WIRE_HASH_BYTES) == 0)
        search->twin = *stored;
}

uint32_t coord_store_set_neighbour(struct coord_store *store, msg_Neighbour *neighbour, char **out_why)
{
    g_autofree char *user_name = g_strconcat(COORD_NEIGHBOUR_PREFIX, neighbour->name, NULL);
    g_autoptr(GString) encoded = g_string_new(NULL);
    struct search search = {neighbour};

    coord_store_visit_neighbours(store, compare, &search);
    if (*search.twin.name)
        *out_why =
            g_strdup_printf("this pool lends to that one already, as %s.\nUse that name.", search.twin.name);
    else if (!neighbour->has_ticket && !*search.namesake.name)
        *out_why = g_strdup_printf("this pool does not lend to %s.\nTo begin, add a token from its admin's "
                                   "`fallow-coordinator invite pool`.",
                                   neighbour->name);
    if (*out_why)
        return 0;

    /* The same token again changes only the share: it works once. */
    if (!neighbour->has_ticket ||
        memcmp(neighbour->ticket.secret, search.namesake.invitation, WIRE_SECRET_BYTES) == 0) {
        search.namesake.cores = neighbour->cores;
        *neighbour = search.namesake;
    } else {
        memcpy(neighbour->invitation, neighbour->ticket.secret, WIRE_SECRET_BYTES);
        wire_random(neighbour->ticket.secret, WIRE_SECRET_BYTES);
    }

    uint32_t user = coord_store_user_named(store, user_name);
    wire_encode(encoded, &msg_Neighbour_msg, neighbour);
    if (neighbour->cores)
        SQL_RUN(store->sql, "REPLACE INTO neighbour VALUES (?, ?)", SQL_INT(user),
                SQL_BLOB(bytes_of(encoded)));
    else
        SQL_RUN(store->sql, "DELETE FROM neighbour WHERE user = ?", SQL_INT(user));
    return user;
}
