/* How the admin's commands reach the running coordinator. */
#pragma once

#include "wire/format/message.h"

/* Returns the answer, which lasts until the next call; a refusal or silence ends the process. */
const msg_Message *coord_ask(const char *state, const msg_Message *question);
