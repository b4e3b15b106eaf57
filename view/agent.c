#include "view/agent.h"

const char *view_agent_state(const msg_AgentOffer *agent)
{
    if (!agent->online)
        return "offline";
    if (agent->quarantined)
        return "quarantined";
    return agent->has_outlook && agent->outlook.free_cores == 0 ? "yielding" : "online";
}
