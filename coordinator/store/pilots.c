#include "coordinator/store/pilots.h"

#include <errno.h>
#include <stdio.h>

#include "base/clock.h"

#define TOKEN_LIFE_S 900
/* So that few of a user's questions cost a write. */
#define RENEW_AFTER_S 60
/* With those that have just left. */
#define MAX_ROWS_PER_USER (UINT64_C(4) * WIRE_MAX_PILOTS)

#define EXPIRED "SELECT id FROM pilot JOIN invitation ON id = pilot.invitation WHERE expires_unix_s < ?1"

int coord_store_invite_pilot(struct coord_store *store, const struct coord_member *sponsor, uint32_t number,
                             struct bytes secret)
{
    msg_Invite invite = {msg_ROLE_AGENT, .uses = 1, .life_s = TOKEN_LIFE_S};

    if (SQL_NUMBER(store->sql, "SELECT count(*) >= ? OR sum(number = ?) FROM pilot WHERE user = ?",
                   SQL_INT(MAX_ROWS_PER_USER), SQL_INT(number), SQL_INT(sponsor->user)))
        return -EDQUOT;
    snprintf(invite.name, sizeof invite.name, WIRE_PILOT_NAME, number);
    coord_store_invite(store, &invite, secret);
    SQL_RUN(store->sql, "UPDATE invitation SET user = ? WHERE id = last_insert_rowid()",
            SQL_INT(sponsor->user));
    SQL_RUN(store->sql, "INSERT INTO pilot VALUES (last_insert_rowid(), ?, ?, ?, 0)", SQL_INT(sponsor->user),
            SQL_INT(number), SQL_INT(sponsor->id));
    return 0;
}

void coord_store_review_pilot(struct coord_store *store, uint32_t user, msg_Pilot *pilot)
{
    double expires_unix_s = base_unix_s() + TOKEN_LIFE_S;

    SQL_RUN(store->sql,
            "UPDATE invitation SET expires_unix_s = ?1 WHERE expires_unix_s < ?1 - ?2 AND "
            "id = (SELECT invitation FROM pilot WHERE user = ?3 AND number = ?4)",
            SQL_REAL(expires_unix_s), SQL_INT(RENEW_AFTER_S), SQL_INT(user), SQL_INT(pilot->number));

    AUTO_RESET sqlite3_stmt *row = SQL_QUERY(
        store->sql,
        "SELECT member.id, member.id IN presence, invitation.revoked, has_worked FROM pilot "
        "JOIN invitation ON invitation.id = pilot.invitation "
        "LEFT JOIN member ON member.invitation = pilot.invitation WHERE pilot.user = ? AND number = ?",
        SQL_INT(user), SQL_INT(pilot->number));
    *pilot = (msg_Pilot){pilot->number, msg_PILOT_VOID};
    if (!base_sql_row(row))
        return;
    pilot->agent = (uint32_t)base_sql_uint(row, 0);
    if (pilot->agent)
        pilot->state = base_sql_uint(row, 1) ? msg_PILOT_PRESENT : msg_PILOT_GONE;
    else if (!base_sql_uint(row, 2))
        pilot->state = msg_PILOT_AWAITED;
    pilot->has_worked = base_sql_uint(row, 3);
}

bool coord_store_is_pilot(struct coord_store *store, uint32_t agent)
{
    return SQL_NUMBER(store->sql, "SELECT " COORD_IS_PILOT " FROM member WHERE id = ?", SQL_INT(agent));
}

void coord_store_note_pilot_work(struct coord_store *store, uint32_t agent)
{
    SQL_RUN(store->sql,
            "UPDATE pilot SET has_worked = 1 WHERE invitation = (SELECT invitation FROM member WHERE id = ?)",
            SQL_INT(agent));
}

void coord_store_expire_pilots(struct coord_store *store)
{
    double now_unix_s = base_unix_s();

    SQL_RUN(store->sql,
            "UPDATE invitation SET expires_unix_s = ? WHERE id IN "
            "(SELECT invitation FROM member WHERE id IN presence AND " COORD_IS_PILOT ")",
            SQL_REAL(now_unix_s + TOKEN_LIFE_S));
    SQL_RUN(store->sql, "DELETE FROM member WHERE invitation IN (" EXPIRED ")", SQL_REAL(now_unix_s));
    SQL_RUN(store->sql, "DELETE FROM invitation WHERE id IN (" EXPIRED ")", SQL_REAL(now_unix_s));
    SQL_RUN(store->sql, "DELETE FROM pilot WHERE invitation NOT IN (SELECT id FROM invitation)");
}
