#include "view/json.h"

#include <math.h>

#include "view/job.h"

json_t *view_json_text(struct bytes text)
{
    g_autofree char *valid = g_utf8_make_valid(text.size ? (const char *)text.data : "", (gssize)text.size);
    return json_string(valid);
}

json_t *view_json_share(double share)
{
    return json_real((double)(long)(share * 10000 + 0.5) / 10000);
}

json_t *view_json_seconds(bool is_known, double seconds)
{
    return is_known && isfinite(seconds) ? json_real(round(seconds * 1000) / 1000) : json_null();
}

json_t *view_json_job(const msg_JobStatus *status)
{
    g_autofree char *command = view_command_text(&status->spec);

    return json_pack("{sI ss sI sI sI sI sb sb sb so ss so so so so}", "id", (json_int_t)status->id, "state",
                     view_state_name(status), "tasks", (json_int_t)status->tasks, "done",
                     (json_int_t)status->done, "failed", (json_int_t)status->failed, "running",
                     (json_int_t)status->running, "open", status->open, "cut_short", status->cut_short,
                     "collected", status->collected, "user", view_json_text(bytes_of_text(status->user)),
                     "command", command, "folder", view_json_text(status->spec.folder), "created",
                     json_real(status->created_unix_s), "finished",
                     status->finished_unix_s ? json_real(status->finished_unix_s) : json_null(), "after",
                     status->after ? json_integer((json_int_t)status->after) : json_null());
}

json_t *view_json_failure(const msg_Result *result, const char *message)
{
    json_t *values = json_array();
    struct bytes payload = result->payload;

    for (struct bytes value; wire_payload_next(&payload, &value);)
        json_array_append_new(values, view_json_text(value));
    return json_pack("{sI so so so* so* so* ss}", "task", (json_int_t)result->attempt.task + 1, "values",
                     values, "agent", view_json_text(bytes_of_text(result->agent)), "exit_status",
                     result->outcome == msg_OUTCOME_EXITED ? json_integer(result->status) : NULL, "signal",
                     result->outcome == msg_OUTCOME_SIGNALLED ? json_integer(result->status) : NULL, "stderr",
                     result->outcome != msg_OUTCOME_STOPPED ? view_json_text(result->detail) : NULL,
                     "message", message);
}

void view_json_add_finish(json_t *object, const msg_Plan *plan)
{
    json_object_set_new(object, "seconds_left", view_json_seconds(plan->left_s > 0, plan->left_s));
    json_object_set_new(object, "seconds_left_low", view_json_seconds(plan->left_s > 0, plan->low_s));
    json_object_set_new(object, "seconds_left_high", view_json_seconds(plan->left_s > 0, plan->high_s));
}
