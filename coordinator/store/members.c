/* Users, invitations and credentials. Only hashes of secrets are stored. */
#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "coordinator/store/pilots.h"
#include "coordinator/store/quotas.h"
#include "wire/files/hash.h"

#define INVITATION_LIFE_S (7 * 86400)
#define NAME_STEM_BYTES 52

struct digest {
    uint8_t bytes[WIRE_HASH_BYTES];
};

#define SQL_DIGEST(digest) SQL_BLOB(bytes_at((digest).bytes, WIRE_HASH_BYTES))

static struct digest digest_of(struct bytes secret)
{
    struct digest digest;
    wire_hash_bytes(secret, digest.bytes);
    return digest;
}

uint32_t coord_store_user_named(struct coord_store *store, const char *name)
{
    uint64_t user = SQL_NUMBER(store->sql, "SELECT id FROM user WHERE name = ?", SQL_TEXT(name));
    if (!user)
        user = SQL_NUMBER(store->sql, "INSERT INTO user (name) VALUES (?) RETURNING id", SQL_TEXT(name));
    return (uint32_t)user;
}

void coord_store_invite(struct coord_store *store, const msg_Invite *invite, struct bytes secret)
{
    const char *user_name = coord_role_takes_tasks(invite->role) ? invite->for_user : invite->name;
    struct digest digest = digest_of(secret);

    SQL_RUN(store->sql, "DELETE FROM invitation WHERE expires_unix_s < ?",
            SQL_REAL(base_unix_s() - INVITATION_LIFE_S));
    SQL_RUN(store->sql, "INSERT INTO invitation VALUES (NULL, ?, 0, ?, ?, nullif(?, 0), ?, ?)",
            SQL_DIGEST(digest), SQL_INT(invite->role), SQL_TEXT(invite->name),
            SQL_INT(*user_name ? coord_store_user_named(store, user_name) : 0), SQL_INT(invite->uses),
            SQL_REAL(base_unix_s() + (invite->life_s > 0 ? invite->life_s : INVITATION_LIFE_S)));
}

bool coord_store_read_member(sqlite3_stmt *row, struct coord_member *out_member)
{
    if (!base_sql_row(row))
        return false;
    *out_member = (struct coord_member){
        .id = (uint32_t)base_sql_uint(row, 0),
        .user = (uint32_t)base_sql_uint(row, 1),
        .role = (msg_Role)base_sql_uint(row, 2),
    };
    g_strlcpy(out_member->name, base_sql_text(row, 3), sizeof out_member->name);
    return true;
}

static bool find_member(struct coord_store *store, struct digest credential, struct coord_member *out_member)
{
    AUTO_RESET sqlite3_stmt *row = SQL_QUERY(
        store->sql, "SELECT id, user, role, name FROM member WHERE hash = ?", SQL_DIGEST(credential));
    return coord_store_read_member(row, out_member);
}

static bool name_is_taken(struct coord_store *store, msg_Role role, const char *name)
{
    if (coord_role_takes_tasks(role))
        return SQL_NUMBER(store->sql,
                          "SELECT 1 FROM member WHERE " COORD_TAKES_TASKS " AND name = ? AND NOT revoked",
                          SQL_TEXT(name));
    return SQL_NUMBER(store->sql, "SELECT 1 FROM user WHERE name = ?", SQL_TEXT(name));
}

/* A name that a newcomer picks never makes it an existing user or agent: it gets a number instead. */
static void choose_name(struct coord_store *store, struct coord_member *member, const char *wish)
{
    char stem[NAME_STEM_BYTES];

    g_strlcpy(stem, *wish ? wish : "unnamed", sizeof stem);
    g_strcanon(stem, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._@-", '_');
    g_strlcpy(member->name, stem, sizeof member->name);
    for (unsigned number = 2; name_is_taken(store, member->role, member->name); number++)
        snprintf(member->name, sizeof member->name, "%s-%u", stem, number);
}

static void add_member(struct coord_store *store, struct digest credential, struct coord_member *member)
{
    member->id = (uint32_t)SQL_NUMBER(
        store->sql, "INSERT INTO member (hash, role, name, user) VALUES (?, ?, ?, nullif(?, 0)) RETURNING id",
        SQL_DIGEST(credential), SQL_INT(member->role), SQL_TEXT(member->name), SQL_INT(member->user));
}

static int redeem(struct coord_store *store, const msg_Hello *hello, struct coord_member *out_member,
                  char **out_why)
{
    struct digest invitation = digest_of(hello->invitation);
    AUTO_RESET sqlite3_stmt *row = SQL_QUERY(
        store->sql,
        "SELECT 0, user, role, name, uses_left, expires_unix_s, revoked FROM invitation WHERE hash = ?",
        SQL_DIGEST(invitation));
    const char *problem = NULL;

    if (!coord_store_read_member(row, out_member) || out_member->role != hello->role)
        problem = "is not one of this pool's";
    else if (base_sql_uint(row, 6))
        problem = "has been revoked";
    else if (base_sql_uint(row, 4) == 0)
        problem = "has been used already";
    else if (sqlite3_column_double(row, 5) < base_unix_s())
        problem = "has expired";
    if (problem)
        return base_fail(out_why, -EACCES,
                         "the token %s.\nAsk the pool's admin for a new one: `fallow-coordinator invite`.",
                         problem);

    SQL_RUN(store->sql, "UPDATE invitation SET uses_left = uses_left - 1 WHERE hash = ?",
            SQL_DIGEST(invitation));
    return 0;
}

/* A clone is let in by the credential that it was copied with, and counts as having joined by the same token.
 * A pilot has none, since its token is for one agent. */
static bool admit_clone(struct coord_store *store, const msg_Hello *hello, struct coord_member *out_member)
{
    struct digest original = digest_of(hello->original);
    struct coord_member from;

    if (hello->role != msg_ROLE_AGENT || hello->original.size != WIRE_SECRET_BYTES ||
        !find_member(store, original, &from) || from.role != msg_ROLE_AGENT ||
        coord_store_is_pilot(store, from.id) ||
        SQL_NUMBER(store->sql, "SELECT revoked FROM member WHERE id = ?", SQL_INT(from.id)))
        return false;
    *out_member = from;
    choose_name(store, out_member, hello->name);
    add_member(store, digest_of(hello->credential), out_member);
    SQL_RUN(store->sql,
            "UPDATE member SET (invitation, service, original) = "
            "(SELECT invitation, service, id FROM member WHERE id = ?) WHERE id = ?",
            SQL_INT(from.id), SQL_INT(out_member->id));
    base_log("agent %s joins as a clone of %s", out_member->name, from.name);
    return true;
}

int coord_store_admit(struct coord_store *store, const msg_Hello *hello, struct coord_member *out_member,
                      char **out_why)
{
    struct digest credential = digest_of(hello->credential);
    struct coord_member member = {0};

    if (SQL_NUMBER(store->sql, "SELECT revoked FROM member WHERE hash = ?", SQL_DIGEST(credential)))
        return base_fail(out_why, -EACCES, "%s", coord_revoked_text(hello->role));
    if (find_member(store, credential, &member) && member.role == hello->role) {
        *out_member = member;
        return 0;
    }
    if (!member.id && admit_clone(store, hello, out_member))
        return 0;
    if (hello->invitation.size == 0 || member.id)
        return base_fail(
            out_why, -EACCES,
            "the pool does not know this credential.\nAsk its admin for a token, and join again.");

    int error = redeem(store, hello, &member, out_why);
    if (error < 0)
        return error;
    if (coord_role_takes_tasks(member.role)) {
        choose_name(store, &member, *member.name ? member.name : hello->name);
    } else if (!member.user) {
        choose_name(store, &member, hello->name);
        member.user = coord_store_user_named(store, member.name);
    }
    add_member(store, credential, &member);

    struct digest invitation = digest_of(hello->invitation);
    SQL_RUN(store->sql,
            "UPDATE member SET (invitation, original) = (SELECT id, sponsor FROM invitation "
            "LEFT JOIN pilot ON pilot.invitation = id WHERE hash = ?) WHERE id = ?",
            SQL_DIGEST(invitation), SQL_INT(member.id));
    *out_member = member;
    return 0;
}

void coord_store_admit_local(struct coord_store *store, const msg_Hello *hello,
                             struct coord_member *out_member)
{
    /* No credential that arrives over the network is this short. */
    struct digest credential = digest_of(bytes_of_text(hello->role == msg_ROLE_AGENT ? "agent" : "user"));

    if (find_member(store, credential, out_member))
        return;
    *out_member = (struct coord_member){.role = msg_ROLE_ADMIN,
                                        .user = coord_store_user_named(store, g_get_user_name())};
    g_strlcpy(out_member->name, g_get_user_name(), sizeof out_member->name);
    coord_store_set_quota(store, out_member->name, WIRE_NO_QUOTA);
    if (hello->role == msg_ROLE_AGENT) {
        out_member->role = msg_ROLE_AGENT;
        choose_name(store, out_member, hello->name);
    }
    add_member(store, credential, out_member);
}

void coord_store_set_facts(struct coord_store *store, uint32_t agent, const msg_Facts *facts)
{
    g_autoptr(GString) encoded = g_string_new(NULL);

    wire_encode(encoded, &msg_Facts_msg, facts);
    SQL_RUN(store->sql, "UPDATE member SET facts = ?1 WHERE id = ?2 AND facts IS NOT ?1",
            SQL_BLOB(bytes_of(encoded)), SQL_INT(agent));
}

void coord_store_visit_agents(struct coord_store *store, coord_agent_visitor *visit, void *context)
{
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql, "SELECT id, user, role, name, facts FROM member WHERE " COORD_TAKES_TASKS
                              " AND facts NOT NULL AND NOT revoked AND NOT " COORD_IS_PILOT);
    msg_Facts facts;

    for (struct coord_member member; coord_store_read_member(row, &member);)
        if (WIRE_DECODE(base_sql_bytes(row, 4), Facts, &facts))
            visit(context, &member, &facts);
}

bool coord_store_set_service(struct coord_store *store, const char *name, msg_Service service,
                             struct coord_member *out_agent)
{
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql,
                  "UPDATE member SET service = ? WHERE name = ? AND " COORD_TAKES_TASKS " AND "
                  "NOT revoked RETURNING id, user, role, name",
                  SQL_INT(service), SQL_TEXT(name));

    return coord_store_read_member(row, out_agent);
}

msg_Service coord_store_get_service(struct coord_store *store, uint32_t agent)
{
    return (msg_Service)SQL_NUMBER(store->sql, "SELECT service FROM member WHERE id = ?", SQL_INT(agent));
}

void coord_store_list_agents(struct coord_store *store, const struct coord_member *who, GString *out_list)
{
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql,
                  "SELECT id, user, role, name, facts, service FROM member "
                  "WHERE " COORD_TAKES_TASKS " AND (user IS NULL OR user = ? OR ?) AND NOT revoked "
                  "AND NOT " COORD_IS_GONE_PILOT " ORDER BY name",
                  SQL_INT(who->user), SQL_INT(who->role == msg_ROLE_ADMIN));

    for (struct coord_member member; coord_store_read_member(row, &member);) {
        msg_AgentOffer agent = {.id = member.id,
                                .personal = member.user != 0,
                                .is_pool = member.role == msg_ROLE_POOL,
                                .service = (msg_Service)base_sql_uint(row, 5)};
        memcpy(agent.name, member.name, sizeof agent.name);
        agent.has_facts = WIRE_DECODE(base_sql_bytes(row, 4), Facts, &agent.facts);
        WIRE_LIST_ADD(out_list, AgentOffer, &agent);
    }
}
