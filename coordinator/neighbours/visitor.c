/* A visitor waits for its files and for a core of the share, is admitted as a task of its loan's job, and
 * once it has ended stays until its own pool has committed the result. */
#include "base/clock.h"
#include "base/queue.h"
#include "coordinator/events.h"
#include "coordinator/neighbours/neighbour.h"
#include "coordinator/peers/agent.h"

/* An admitted one that no machine has taken for this long goes home, to be sent where it starts sooner. */
#define PATIENCE_MS 2000
#define VISITORS_MAX_BYTES (256 * MIB)
/* Those whose files are fetched while earlier ones wait. */
#define LOOK_AHEAD 64

struct visitor {
    struct coord_loan *loan;
    GList node;
    GQueue *queue; /* one of the neighbour's, or NULL once its result has been sent */
    uint32_t cores;
    GPtrArray *need;            /* its inputs; once it has ended, its output */
    GPtrArray *saved, *offered; /* its latest checkpoint, and the one that is on its way home; or NULL */
    msg_Checkpoint checkpoint;  /* the latest */
    bool is_unoffered, is_given_up;
    int64_t start_mono_ns, ready_mono_ns; /* since when it has been held; or has not, and 0 while it is */
    GString *result;                      /* encoded */
    msg_Task task;                        /* points into `encoded` */
    size_t encoded_size;
    uint8_t encoded[];
};

static void move_to(struct visitor *visitor, GQueue *queue)
{
    base_queue_move(&visitor->node, &visitor->queue, queue);
}

static struct visitor *visitor_at(const struct coord_loan *loan, uint64_t task)
{
    return loan ? g_hash_table_lookup(loan->visitors, GSIZE_TO_POINTER(task)) : NULL;
}

static struct visitor *find(const struct coord_neighbour *neighbour, const msg_Attempt *attempt)
{
    struct visitor *visitor = visitor_at(coord_loan_find(neighbour, attempt->job), attempt->task);
    return visitor && visitor->task.attempt.serial == attempt->serial ? visitor : NULL;
}

static void forget(const struct visitor *visitor)
{
    g_hash_table_remove(visitor->loan->visitors, GSIZE_TO_POINTER(visitor->task.attempt.task));
}

/* NULL unless it is admitted. */
static struct coord_task *task_of(const struct visitor *visitor)
{
    return visitor->loan->job && visitor->queue == &visitor->loan->neighbour->admitted
               ? g_hash_table_lookup(visitor->loan->job->tasks, GSIZE_TO_POINTER(visitor->task.attempt.task))
               : NULL;
}

static const struct coord_hold *hold_of(const struct coord_task *task)
{
    for (int i = 0; task && i < SC_MAX_ATTEMPTS; i++)
        if (task->holds[i].agent)
            return &task->holds[i];
    return NULL;
}

static void leave_planner(struct visitor *visitor, GQueue *queue)
{
    struct coord_task *task = task_of(visitor);

    move_to(visitor, queue);
    if (!task)
        return;
    visitor->loan->neighbour->is.used_cores -= visitor->cores;
    coord_task_release(task);
    g_hash_table_remove(task->job->tasks, GSIZE_TO_POINTER(task->task.attempt.task));
}

void coord_visitor_free(void *memory)
{
    g_autofree struct visitor *visitor = memory;

    leave_planner(visitor, NULL);
    visitor->loan->neighbour->visitors_bytes -= sizeof *visitor + visitor->encoded_size;
    g_ptr_array_unref(visitor->need);
    g_clear_pointer(&visitor->saved, g_ptr_array_unref);
    g_clear_pointer(&visitor->offered, g_ptr_array_unref);
    buffer_free(visitor->result);
}

/* ---- Ending */

static void end(struct visitor *visitor, msg_Result result)
{
    struct coord_neighbour *neighbour = visitor->loan->neighbour;
    GPtrArray *inputs = visitor->need;

    result.detail.size = MIN(result.detail.size, WIRE_DETAIL_MAX_BYTES);
    result.has_attempt = true;
    result.attempt = visitor->task.attempt;
    visitor->is_given_up = result.outcome >= msg_OUTCOME_RETURNED;
    visitor->result = g_string_new(NULL);
    wire_encode(visitor->result, &msg_Result_msg, &result);
    visitor->need = coord_need_new();
    if (result.has_stored)
        coord_need_add(visitor->loan, visitor->need, &result.stored);
    g_ptr_array_unref(inputs);
    leave_planner(visitor, &neighbour->ended);
    wire_timer_start(neighbour->pool->loop, &neighbour->pool->plan, 0);
}

static void hand_back(struct visitor *visitor, bool is_unfit)
{
    end(visitor, (msg_Result){.outcome = msg_OUTCOME_RETURNED, .is_unfit = is_unfit});
}

void coord_visitor_finish(struct coord_task *task, const struct coord_member *who, msg_Result result)
{
    struct coord_agent *agent = who ? coord_agent_find(task->job->pool, who->id) : NULL;
    struct coord_loan *loan = task->job->loan;

    if (agent)
        coord_agent_release(agent, &result.attempt);
    loan->neighbour->is.tasks += result.outcome < msg_OUTCOME_RETURNED;
    end(visitor_at(loan, task->task.attempt.task), result);
}

void coord_visitor_send_home(struct coord_task *task)
{
    hand_back(visitor_at(task->job->loan, task->task.attempt.task), false);
}

/* An input cannot come. */
static void miss(struct visitor *visitor, int error)
{
    const struct coord_neighbour *neighbour = visitor->loan->neighbour;
    g_autofree char *cause = g_strdup_printf("an input file did not arrive: %s", wire_fetch_explain(error));

    if (error != -ENOSPC) {
        end(visitor, (msg_Result){.outcome = msg_OUTCOME_HOST_FAULT, .detail = bytes_of_text(cause)});
        return;
    }
    if (!visitor->loan->has_lacked_room)
        coord_event_warn(neighbour->pool,
                         "there is no room for the files of %s's job %lu, so its tasks go back.",
                         neighbour->is.name, visitor->loan->number);
    visitor->loan->has_lacked_room = true;
    hand_back(visitor, true);
}

void coord_visitors_report(struct coord_neighbour *neighbour)
{
    g_autoptr(GString) results = g_string_new(NULL);

    for (GList *node = neighbour->ended.head, *next; node; node = next) {
        struct visitor *visitor = node->data;
        next = node->next;
        /* Its checkpoint gets there first. */
        if (!visitor->is_given_up || !visitor->offered) {
            wire_list_add(results, bytes_of(visitor->result));
            move_to(visitor, NULL);
            if (visitor->is_given_up)
                forget(visitor);
        }
        if (results->len && (!next || results->len >= WIRE_BATCH_BYTES)) {
            coord_neighbour_send(neighbour, WIRE_MESSAGE(result_batch, bytes_of(results)));
            g_string_truncate(results, 0);
        }
    }
}

/* ---- Checkpoints and tails, passed on */

static void offer(struct visitor *visitor)
{
    if (!visitor->is_unoffered || visitor->offered || !visitor->loan->neighbour->is_registered)
        return;
    visitor->is_unoffered = false;
    visitor->offered = g_ptr_array_ref(visitor->saved);
    coord_neighbour_send(visitor->loan->neighbour,
                         &(msg_Message){msg_Message_checkpoint_tag, .checkpoint = visitor->checkpoint});
}

void coord_visitor_save(const struct coord_task *task)
{
    struct visitor *visitor = visitor_at(task->job->loan, task->task.attempt.task);
    GPtrArray *earlier = visitor->saved;

    visitor->saved = coord_need_new();
    coord_need_add(visitor->loan, visitor->saved, &task->task.checkpoint);
    visitor->checkpoint =
        (msg_Checkpoint){true, visitor->task.attempt, true, task->task.checkpoint, task->task.saved_s};
    g_clear_pointer(&earlier, g_ptr_array_unref);
    visitor->is_unoffered = true;
    offer(visitor);
}

void coord_visitor_take_receipt(struct coord_neighbour *neighbour, const msg_Checkpoint *receipt)
{
    struct visitor *visitor = find(neighbour, &receipt->attempt);

    if (!visitor)
        return;
    g_clear_pointer(&visitor->offered, g_ptr_array_unref);
    offer(visitor);
}

void coord_visitor_ask_tail(struct coord_neighbour *neighbour, const msg_Tail *question)
{
    const struct visitor *visitor = find(neighbour, &question->attempt);
    const struct coord_task *task = visitor ? task_of(visitor) : NULL;
    const struct coord_hold *hold = hold_of(task);

    if (hold && hold->agent->peer)
        coord_peer_send(hold->agent->peer, WIRE_MESSAGE(tail, true, coord_task_attempt(task, hold)));
    else
        coord_neighbour_send(neighbour, WIRE_MESSAGE(tail, true, question->attempt));
}

void coord_visitor_tell_tail(const struct coord_loan *loan, const msg_Tail *tail)
{
    const struct visitor *visitor = visitor_at(loan, tail->attempt.task);

    if (visitor)
        coord_neighbour_send(loan->neighbour, WIRE_MESSAGE(tail, true, visitor->task.attempt, tail->out,
                                                           tail->err, tail->is_cut));
}

/* ---- Arriving */

static int take(struct coord_neighbour *neighbour, struct bytes encoded)
{
    g_autofree struct visitor *visitor = g_malloc(sizeof *visitor + encoded.size);
    const msg_Task *task = &visitor->task;

    *visitor = (struct visitor){.node = {visitor}, .encoded_size = encoded.size};
    memcpy(visitor->encoded, encoded.data, encoded.size);
    if (!WIRE_DECODE(bytes_at(visitor->encoded, encoded.size), Task, &visitor->task) ||
        !(visitor->loan = coord_loan_find(neighbour, task->attempt.job)) || task->has_gang ||
        task->payload.size > WIRE_PAYLOAD_MAX_BYTES || task->inputs.size > WIRE_INPUT_LIST_MAX_BYTES ||
        !coord_inputs_are_valid(task->inputs) || task->checkpoint.size > WIRE_CHECKPOINT_MAX_BYTES ||
        !(task->saved_s >= 0) || neighbour->visitors_bytes > VISITORS_MAX_BYTES)
        return -EBADMSG;

    struct coord_loan *loan = visitor->loan;
    neighbour->visitors_bytes += sizeof *visitor + encoded.size;
    visitor->need = coord_need_new();
    move_to(visitor, &neighbour->waiting);
    if (loan->job) {
        visitor->cores = wire_task_cores(&loan->job->spec, &task->traits);
        coord_need_add_inputs(loan, visitor->need, task->inputs);
        if (task->has_checkpoint)
            coord_need_add(loan, visitor->need, &task->checkpoint);
    }
    /* An earlier attempt of the task, whose release is yet to come, goes now. */
    g_hash_table_insert(loan->visitors, GSIZE_TO_POINTER(task->attempt.task), g_steal_pointer(&visitor));
    return 0;
}

int coord_visitors_take(struct coord_neighbour *neighbour, struct bytes tasks)
{
    int error = 0;

    for (struct bytes item; !error && wire_list_next(&tasks, &item);)
        error = take(neighbour, item);
    return error;
}

static int check_files(const struct visitor *visitor)
{
    struct coord_loan *loan = visitor->loan;
    struct bytes bundles = loan->job->spec.bundles;

    if (!loan->need) {
        loan->need = coord_need_new();
        coord_need_add_inputs(loan, loan->need, bytes_of(loan->job->inputs));
        for (msg_Bundle bundle; WIRE_LIST_NEXT(&bundles, Bundle, &bundle);)
            coord_need_add(loan, loan->need, &bundle.blob);
    }

    int of_job = loan->has_files ? 1 : coord_need_check(loan->need);
    int own = of_job < 0 ? of_job : coord_need_check(visitor->need);
    loan->has_files = of_job > 0;
    return MIN(of_job, own);
}

static void admit(struct visitor *visitor)
{
    struct coord_job *job = visitor->loan->job;
    g_autoptr(GString) encoded = g_string_new(NULL);
    msg_Task task = visitor->task;

    task.attempt = (msg_Attempt){job->status.id, task.attempt.task};
    task.traits.preferred_agent = 0;
    wire_encode(encoded, &msg_Task_msg, &task);
    coord_task_add(job, bytes_of(encoded));
    move_to(visitor, &visitor->loan->neighbour->admitted);
    visitor->loan->neighbour->is.used_cores += visitor->cores;
    visitor->start_mono_ns = visitor->ready_mono_ns = base_mono_ns();
}

uint32_t coord_visitors_admit(struct coord_neighbour *neighbour, uint32_t *spare_cores)
{
    uint32_t before_cores = neighbour->is.used_cores, n_passed = 0;
    bool is_full = !*spare_cores && !before_cores;

    for (GList *node = neighbour->waiting.head, *next; node && n_passed < LOOK_AHEAD; node = next) {
        struct visitor *visitor = node->data;
        next = node->next;

        bool fits = visitor->loan->job && visitor->cores <= neighbour->is.cores;
        int ready = !fits || is_full                           ? 0
                    : coord_lent_files_have_room(neighbour, 0) ? check_files(visitor)
                                                               : -ENOSPC;
        if (!fits || is_full) {
            hand_back(visitor, !fits);
        } else if (ready < 0) {
            miss(visitor, ready);
        } else if (ready && visitor->cores <= *spare_cores &&
                   neighbour->is.used_cores + visitor->cores <= neighbour->is.cores &&
                   coord_slots_used(&neighbour->pool->task_slots) < COORD_MAX_TASKS) {
            *spare_cores -= visitor->cores;
            admit(visitor);
        } else {
            n_passed++;
        }
    }
    return neighbour->is.used_cores - before_cores;
}

static void give_up(struct visitor *visitor, bool has_idle_cores)
{
    struct coord_task *task = task_of(visitor);

    if (!has_idle_cores || !task->record || task->takes_any) {
        hand_back(visitor, has_idle_cores);
        return;
    }
    /* It has waited for another machine than the one on which it failed. */
    task->takes_any = true;
    coord_plan_task(task, SC_TASK_SET);
    visitor->ready_mono_ns = 0;
}

uint32_t coord_visitors_review(struct coord_neighbour *neighbour, uint32_t idle_cores, uint32_t *spare_cores)
{
    struct coord_pool *pool = neighbour->pool;
    int64_t now_mono_ns = base_mono_ns();
    uint32_t cores = 0;

    for (GList *node = neighbour->admitted.head, *next; node; node = next) {
        struct visitor *visitor = node->data;
        const struct coord_task *task = task_of(visitor);
        const struct coord_hold *hold = hold_of(task);
        next = node->next;

        if (task->state != COORD_TASK_READY) {
            visitor->ready_mono_ns = 0;
            cores += hold && hold->agent->peer && hold->agent->outlook.free_cores ? visitor->cores : 0;
        } else if (visitor->ready_mono_ns &&
                   now_mono_ns - visitor->ready_mono_ns >= PATIENCE_MS * NS_PER_MS) {
            give_up(visitor, idle_cores >= visitor->cores);
        } else {
            visitor->ready_mono_ns = visitor->ready_mono_ns ? visitor->ready_mono_ns : now_mono_ns;
            cores += MIN(visitor->cores, *spare_cores);
            *spare_cores -= MIN(visitor->cores, *spare_cores);
            wire_timer_start(pool->loop, &pool->plan, PATIENCE_MS / 4);
        }
    }
    return cores;
}

/* ---- The neighbour's word */

static void call_back(struct visitor *visitor, bool evicts)
{
    const struct coord_task *task = task_of(visitor);
    const struct coord_hold *hold = hold_of(task);

    if (visitor->result || (task && task->state == COORD_TASK_ENDING))
        return;
    /* An agent that is away would not hear of it. */
    if (hold && (hold->agent->peer || !evicts))
        (evicts ? coord_agent_evict : coord_agent_recall)(hold->agent,
                                                          (msg_Attempt[]){coord_task_attempt(task, hold)});
    else
        hand_back(visitor, false);
}

static void recall(struct coord_neighbour *neighbour, struct bytes attempts, bool evicts)
{
    for (msg_Attempt attempt; WIRE_LIST_NEXT(&attempts, Attempt, &attempt);)
        if (find(neighbour, &attempt))
            call_back(find(neighbour, &attempt), evicts);
}

void coord_visitors_fit_share(struct coord_neighbour *neighbour)
{
    uint32_t cores = 0;

    for (GList *node = neighbour->admitted.head, *next; node; node = next) {
        next = node->next;
        cores += ((struct visitor *)node->data)->cores;
        if (cores > neighbour->is.cores)
            call_back(node->data, true);
    }
}

static void report_again(void *task, void *value, void *unused)
{
    struct visitor *visitor = value;

    visitor->is_unoffered |= visitor->offered != NULL;
    g_clear_pointer(&visitor->offered, g_ptr_array_unref);
    offer(visitor);
    if (visitor->result)
        move_to(visitor, &visitor->loan->neighbour->ended);
}

static gboolean go_on_if_confirmed(void *number, void *value, void *unused)
{
    const struct coord_loan *loan = value;

    if (loan->is_confirmed)
        g_hash_table_foreach(loan->visitors, report_again, NULL);
    return !loan->is_confirmed;
}

void coord_visitors_release(struct coord_neighbour *neighbour, const msg_Release *release)
{
    struct bytes attempts = release->attempts;

    for (msg_Attempt attempt; WIRE_LIST_NEXT(&attempts, Attempt, &attempt);)
        if (find(neighbour, &attempt))
            forget(find(neighbour, &attempt));
    recall(neighbour, release->recalls, false);
    recall(neighbour, release->evictions, true);
    g_hash_table_remove(neighbour->loans, GSIZE_TO_POINTER(release->job));
    if (release->registered)
        g_hash_table_foreach_remove(neighbour->loans, go_on_if_confirmed, NULL);
}

static void list_visitor(void *task, void *value, void *list)
{
    const struct visitor *visitor = value;
    msg_Attempt attempt = visitor->task.attempt;

    attempt.run_s = visitor->start_mono_ns ? (float)base_seconds_since(visitor->start_mono_ns) : 0;
    WIRE_LIST_ADD(list, Attempt, &attempt);
}

static void list_loan(void *number, void *value, void *list)
{
    struct coord_loan *loan = value;

    loan->is_confirmed = false;
    g_hash_table_foreach(loan->visitors, list_visitor, list);
}

void coord_visitors_list(struct coord_neighbour *neighbour, GString *out_list)
{
    while (neighbour->waiting.length)
        forget(g_queue_peek_head(&neighbour->waiting));
    g_hash_table_foreach(neighbour->loans, list_loan, out_list);
}
