#include "coordinator/store/passes.h"

#include "wire/files/hash.h"
#include "wire/net/tls.h"

#define LINK_LIFE_S 300
#define SESSION_LIFE_S (7 * 86400)

_Static_assert(WIRE_SECRET_BYTES == WIRE_HASH_BYTES, "a secret is spelled as a hash is");

static struct bytes hash_of(const char *secret, uint8_t storage[WIRE_HASH_BYTES])
{
    wire_hash_bytes(bytes_of_text(secret), storage);
    return bytes_at(storage, WIRE_HASH_BYTES);
}

uint32_t coord_pass_life_s(msg_PassKind kind)
{
    return kind == msg_PASS_LINK ? LINK_LIFE_S : kind == msg_PASS_SESSION ? SESSION_LIFE_S : 0;
}

void coord_store_add_pass(struct coord_store *store, uint32_t member, msg_PassKind kind, double now_unix_s,
                          char out_secret[COORD_PASS_BYTES])
{
    uint8_t secret[WIRE_SECRET_BYTES], hash[WIRE_HASH_BYTES];

    wire_random(secret, sizeof secret);
    memcpy(out_secret, wire_hex_of(secret).text, COORD_PASS_BYTES);
    SQL_RUN(store->sql, "INSERT INTO pass VALUES (NULL, ?, ?, ?, ? + nullif(?, 0))",
            SQL_BLOB(hash_of(out_secret, hash)), SQL_INT(member), SQL_INT(kind), SQL_REAL(now_unix_s),
            SQL_INT(coord_pass_life_s(kind)));
    SQL_RUN(store->sql,
            "DELETE FROM pass WHERE id IN "
            "(SELECT id FROM pass WHERE member = ? AND kind = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
            SQL_INT(member), SQL_INT(kind), SQL_INT(kind == msg_PASS_METRICS ? 1 : COORD_MAX_PASSES));
}

bool coord_store_find_pass(struct coord_store *store, const char *secret, msg_PassKind kind,
                           double now_unix_s, struct coord_member *out_member)
{
    uint8_t hash[WIRE_HASH_BYTES];
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql,
                  "SELECT member.id, user, role, name FROM pass JOIN member ON member.id = pass.member "
                  "WHERE pass.hash = ? AND kind = ? AND coalesce(expires_unix_s > ?, 1) AND NOT revoked",
                  SQL_BLOB(hash_of(secret, hash)), SQL_INT(kind), SQL_REAL(now_unix_s));

    return coord_store_read_member(row, out_member);
}

void coord_store_drop_pass(struct coord_store *store, const char *secret)
{
    uint8_t hash[WIRE_HASH_BYTES];

    SQL_RUN(store->sql, "DELETE FROM pass WHERE hash = ?", SQL_BLOB(hash_of(secret, hash)));
}
