/* What `fallow overflow` asks: how many pilots a user's backlog could keep busy, and tokens for them. */
#pragma once

#include "coordinator/peers/agent.h"

/* Takes a Backlog or a Pilot. */
int coord_pilots_answer(struct coord_peer *peer, const msg_Message *message);

/* Refuses the peer and returns true, if the admin has forbidden pilots. */
bool coord_pilots_refuse(struct coord_peer *peer);

/* Sees each message of an agent, to note a pilot's first result or checkpoint. */
void coord_pilots_watch(struct coord_agent *agent, const msg_Message *message);
