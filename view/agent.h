/* Agents, spelled for people. */
#pragma once

#include "wire/format/message.h"

/* One word. It is "yielding" or "drained" only if the offer has an outlook. */
const char *view_agent_state(const msg_AgentOffer *agent);
