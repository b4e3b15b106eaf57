/* An admin takes an agent out of service, and puts it back. That lasts across restarts of either. */
#include "coordinator/events.h"
#include "coordinator/peers/agent.h"
#include "coordinator/queue/queue.h"

struct change {
    struct coord_request request;
    struct coord_member agent;
};

static void store_change(struct coord_request *request, struct coord_store *store)
{
    struct change *change = (struct change *)request;
    const msg_ServiceChange *asked = &request->message.service_change;

    if (!coord_store_set_service(store, asked->name, asked->service, &change->agent))
        request->why = g_strdup_printf(
            "the pool has no agent \"%s\".\n`fallow-coordinator credentials` lists its agents.", asked->name);
}

static void take_tasks_away(struct coord_agent *agent)
{
    for (struct coord_task *task; (task = g_queue_peek_head(&agent->tasks));) {
        coord_agent_release(agent, &(msg_Attempt){.serial = coord_task_hold_of(task, agent)->serial});
        coord_task_put_back(task, agent);
    }
}

static void on_changed(struct coord_request *request)
{
    static const char *const phrases[] = {"is back in service", "is draining",
                                          "has been quarantined by an admin"};
    const struct change *change = (const struct change *)request;
    msg_ServiceChange *answer = &request->message.service_change;
    struct coord_agent *agent = coord_agent_find(request->pool, change->agent.id);

    coord_event_log(request->pool, "agent %s %s", change->agent.name, phrases[answer->service]);
    if (agent) {
        agent->service = answer->service;
        if (agent->service == msg_SERVICE_IN)
            coord_health_pardon(agent);
        coord_plan_agent(agent, agent->peer != NULL);
        answer->tasks = agent->tasks.length;
        if (agent->service == msg_SERVICE_QUARANTINED)
            take_tasks_away(agent);
    }
    coord_peer_send(request->peer, &request->message);
}

int coord_service_change(struct coord_peer *peer, const msg_Message *message)
{
    if (!peer->local || (uint32_t)message->service_change.service > _msg_Service_MAX)
        return -EBADMSG;
    coord_request_submit(coord_request_new(sizeof(struct change), peer->pool, peer, message), store_change,
                         on_changed);
    return 0;
}
