/* Pilots: personal agents that users invite themselves, each by a token for one use. The token's row also
 * stands for the agent afterwards, and both are deleted soon after nobody has asked about them. */
#pragma once

#include "coordinator/store/store.h"

/* `sponsor` is the member who asked for it, and whose revocation takes it along. */
#define COORD_PILOT_SCHEMA                                                                           \
    "CREATE TABLE pilot (invitation INTEGER PRIMARY KEY, user INTEGER NOT NULL,"                     \
    "  number INTEGER NOT NULL, sponsor INTEGER NOT NULL, has_worked INTEGER NOT NULL DEFAULT 0,"    \
    "  UNIQUE (user, number));"                                                                      \
    "CREATE INDEX member_by_invitation ON member (invitation);"                                      \
    "CREATE TRIGGER sponsor_revoked AFTER UPDATE OF revoked ON member BEGIN"                         \
    "  UPDATE invitation SET revoked = 1 WHERE id IN (SELECT invitation FROM pilot WHERE sponsor = " \
    "new.id); END"

/* Of a member's row. */
#define COORD_IS_PILOT "EXISTS (SELECT 1 FROM pilot WHERE pilot.invitation = member.invitation)"
#define COORD_IS_GONE_PILOT "(" COORD_IS_PILOT " AND member.id NOT IN presence)"

/* -EDQUOT if the user has too many, or one of that number. */
int coord_store_invite_pilot(struct coord_store *store, const struct coord_member *sponsor, uint32_t number,
                             struct bytes secret);

/* Fills in how the user's pilot of that number stands, and keeps its token alive. */
void coord_store_review_pilot(struct coord_store *store, uint32_t user, msg_Pilot *pilot);
bool coord_store_is_pilot(struct coord_store *store, uint32_t agent);
void coord_store_note_pilot_work(struct coord_store *store, uint32_t agent);

/* Call it more often than a token lasts, since it also keeps those of the pilots that are present. */
void coord_store_expire_pilots(struct coord_store *store);
