/* Listing and revoking members and tokens. A revoked one keeps its row, so that its holder can be told. */
#include <errno.h>

#include "base/log.h"
#include "coordinator/store/pilots.h"

#define MEMBER_COLUMNS "id, role, name, (SELECT name FROM user WHERE id = member.user), 0, joined_unix_s"
#define TOKEN_COLUMNS \
    "id, role, name, (SELECT name FROM user WHERE id = invitation.user), uses_left, expires_unix_s"
#define TOKEN_WORKS "NOT revoked AND uses_left AND expires_unix_s >= unixepoch()"
/* Of either table: ?1 is a user, and ?2 an agent's name. */
#define IS_NAMED "user = ?1 OR (name = nullif(?2, '') AND " COORD_TAKES_TASKS ")"

/* One of these is set. */
struct target {
    uint64_t member, token, user;
    const char *agent;
};

const char *coord_revoked_text(msg_Role role)
{
    if (role == msg_ROLE_POOL)
        return "its admin has revoked this pool's credential.";
    if (role == msg_ROLE_AGENT)
        return "this agent's credential has been revoked.\nTo join again, give `fallow-agentd enrol` a new "
               "token; or delete worker/identity in its state folder, and give one to --join.";
    return "your credential has been revoked.\nAsk the pool's admin for a new token, or use "
           "`fallow logout --local` to run jobs on this machine.";
}

static void append_all(sqlite3_stmt *statement, GString *out_list)
{
    AUTO_RESET sqlite3_stmt *row = statement;

    while (base_sql_row(row)) {
        msg_Credential credential = {.id = (uint32_t)base_sql_uint(row, 0),
                                     .role = (msg_Role)base_sql_uint(row, 1),
                                     .uses_left = (uint32_t)base_sql_uint(row, 4),
                                     .unix_s = sqlite3_column_double(row, 5)};
        g_strlcpy(credential.name, base_sql_text(row, 2), sizeof credential.name);
        g_strlcpy(credential.user, base_sql_text(row, 3), sizeof credential.user);
        WIRE_LIST_ADD(out_list, Credential, &credential);
    }
}

void coord_store_list_credentials(struct coord_store *store, GString *out_list)
{
    append_all(SQL_QUERY(store->sql,
                         "SELECT " MEMBER_COLUMNS
                         " FROM member WHERE NOT revoked AND NOT " COORD_IS_GONE_PILOT " ORDER BY id"),
               out_list);
    append_all(
        SQL_QUERY(store->sql, "SELECT " TOKEN_COLUMNS " FROM invitation WHERE " TOKEN_WORKS " ORDER BY id"),
        out_list);
}

static void revoke_members(struct coord_store *store, struct target target, GString *out_list)
{
    append_all(SQL_QUERY(store->sql,
                         "UPDATE member SET revoked = 1 WHERE NOT revoked AND (id = ?3 OR " IS_NAMED ") "
                         "RETURNING " MEMBER_COLUMNS,
                         SQL_INT(target.user), SQL_TEXT(target.agent), SQL_INT(target.member)),
               out_list);
}

/* Whoever had a credential could have made any clone or pilot that descends from it. */
static void revoke_clones(struct coord_store *store, struct target target, GString *out_list)
{
    append_all(
        SQL_QUERY(
            store->sql,
            "WITH RECURSIVE kin (id) AS (SELECT id FROM member WHERE NOT revoked AND (id = ?3 OR " IS_NAMED
            ") "
            "UNION SELECT member.id FROM member JOIN kin ON original = kin.id) "
            "UPDATE member SET revoked = 1 WHERE NOT revoked AND original IN kin RETURNING " MEMBER_COLUMNS,
            SQL_INT(target.user), SQL_TEXT(target.agent), SQL_INT(target.member)),
        out_list);
}

/* A member still knows the token that it joined with, which may have uses left. */
static void revoke_tokens(struct coord_store *store, struct target target, GString *out_list)
{
    append_all(SQL_QUERY(store->sql,
                         "UPDATE invitation SET revoked = 1 WHERE " TOKEN_WORKS " AND (id = ?4 OR " IS_NAMED
                         " OR id IN (SELECT invitation FROM member WHERE id = ?3 OR " IS_NAMED ")) "
                         "RETURNING " TOKEN_COLUMNS,
                         SQL_INT(target.user), SQL_TEXT(target.agent), SQL_INT(target.member),
                         SQL_INT(target.token)),
               out_list);
}

void coord_store_log_out(struct coord_store *store, uint32_t member, GString *out_list)
{
    revoke_members(store, (struct target){.member = member, .agent = ""}, out_list);
}

/* What follows `prefix`; otherwise the whole of a bare name, or nothing. */
static const char *part_after(const char *text, const char *prefix, bool or_bare)
{
    if (g_str_has_prefix(text, prefix))
        return text + strlen(prefix);
    return or_bare && !strchr(text, ':') ? text : "";
}

static uint64_t number_after(const char *text, const char *prefix)
{
    guint64 number = 0;

    g_ascii_string_to_unsigned(part_after(text, prefix, false), 10, 1, UINT32_MAX, &number, NULL);
    return number;
}

int coord_store_revoke(struct coord_store *store, const char *target, bool spares_clones, GString *out_list,
                       char **out_why)
{
    struct target named = {number_after(target, "member:"), number_after(target, "token:"),
                           SQL_NUMBER(store->sql, "SELECT id FROM user WHERE name = ?",
                                      SQL_TEXT(part_after(target, "user:", true))),
                           part_after(target, "agent:", true)};
    size_t size_before = out_list->len;

    if (named.user &&
        SQL_NUMBER(store->sql,
                   "SELECT 1 FROM member WHERE " COORD_TAKES_TASKS " AND name = ? AND NOT revoked",
                   SQL_TEXT(named.agent)))
        return base_fail(out_why, -EINVAL,
                         "both a user and an agent are called %s.\nWrite user:%s or agent:%s.", target,
                         target, target);
    if (!spares_clones)
        revoke_clones(store, named, out_list);
    revoke_members(store, named, out_list);
    revoke_tokens(store, named, out_list);
    if (!named.user && out_list->len == size_before)
        return base_fail(out_why, -ENOENT,
                         "the pool has no valid credential or token \"%s\".\n"
                         "`fallow-coordinator credentials` lists their names and IDs.",
                         target);
    return (int)named.user;
}
