/* The way to this machine's own shared agents, for its owner. */
#pragma once

#include "wire/format/message.h"

/* A new array with a descriptor for each agent that answers. */
GArray *disp_desk_connect(void);

/* The reply points into `storage`. If there is none, this says so and returns false. */
bool disp_desk_ask(int fd, const msg_Message *question, GString *storage, msg_Message *out_reply);
