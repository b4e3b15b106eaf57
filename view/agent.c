#include "view/agent.h"

const char *view_agent_state(const msg_AgentOffer *agent)
{
    if (agent->quarantined || agent->service == msg_SERVICE_QUARANTINED)
        return "quarantined";
    if (agent->service == msg_SERVICE_DRAINING)
        return agent->has_outlook && !agent->running ? "drained" : "draining";
    if (!agent->online)
        return "offline";
    return agent->has_outlook && agent->outlook.free_cores == 0 ? "yielding" : "online";
}
