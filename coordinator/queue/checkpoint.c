/* From an agent's offer of a checkpoint to a durable one, which the task's next attempts start from. */
#include "base/log.h"
#include "coordinator/neighbours/neighbour.h"
#include "coordinator/peers/agent.h"
#include "coordinator/queue/queue.h"

/* An attempt offers one at a time, and an evicted one may still be doing so beside its core's next. */
#define MAX_OFFERS (4 * WIRE_MAX_CORES)

static void send_receipt(struct coord_peer *peer, const msg_Checkpoint *checkpoint)
{
    coord_peer_send(peer, &(msg_Message){msg_Message_checkpoint_tag, .checkpoint = *checkpoint});
}

static void on_arrived(struct coord_peer *peer, void *context, int error)
{
    g_autofree msg_Checkpoint *checkpoint = context;
    struct coord_task *task = coord_task_find(peer->pool, &checkpoint->attempt);

    if (task && task->state != COORD_TASK_ENDING && error == 0) {
        task->task.has_checkpoint = true;
        task->task.checkpoint = checkpoint->blob;
        task->task.saved_s = checkpoint->saved_s;
        coord_plan_task(task, SC_TASK_SET);
        if (task->job->loan)
            coord_visitor_save(task);
    } else if (task && error < 0 && error != -ESTALE && error != -ECANCELED && error != -ENODATA) {
        base_warn("job %lu, task %lu: cannot keep a checkpoint from %s: %s", checkpoint->attempt.job,
                  checkpoint->attempt.task + 1, peer->who.name, wire_fetch_explain(error));
    }
    coord_quota_review(peer->pool);
    peer->n_checkpoints--;
    send_receipt(peer, checkpoint);
}

int coord_checkpoint_take(struct coord_agent *agent, const msg_Checkpoint *checkpoint)
{
    const struct coord_task *task = coord_task_find(agent->pool, &checkpoint->attempt);
    struct coord_peer *peer = agent->peer;

    if (!coord_attempt_is_genuine(agent->pool, agent->who.id, &checkpoint->attempt) ||
        checkpoint->blob.size == 0 || checkpoint->blob.size > WIRE_CHECKPOINT_MAX_BYTES ||
        !(checkpoint->saved_s >= 0 && checkpoint->saved_s <= FLT_MAX) || (task && !task->job->spec.has_saves))
        return -EBADMSG;

    if (!task || task->state == COORD_TASK_ENDING || checkpoint->saved_s < task->task.saved_s ||
        peer->n_checkpoints >= MAX_OFFERS) {
        send_receipt(peer, checkpoint);
        return 0;
    }
    peer->n_checkpoints++;
    coord_transfer_fetch_checkpoint(peer, checkpoint, on_arrived, g_memdup2(checkpoint, sizeof *checkpoint));
    return 0;
}
