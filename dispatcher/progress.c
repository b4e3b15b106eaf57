#include "dispatcher/progress.h"

#include "base/clock.h"
#include "base/text.h"
#include "dispatcher/screen.h"
#include "dispatcher/show.h"
#include "view/prospect.h"

#define DRAW_INTERVAL_S 0.1
/* Without a bar, a job that waits this long says what for. */
#define PATIENCE_S 2

void disp_progress_init(struct disp_progress *progress)
{
    *progress = (struct disp_progress){.drawn_mono_ns = base_mono_ns()};
}

void disp_progress_ship(struct disp_progress *progress, size_t more_bytes, uint64_t total_bytes)
{
    progress->sent_bytes += more_bytes;
    if (progress->first_mono_ns || base_seconds_since(progress->drawn_mono_ns) < DRAW_INTERVAL_S)
        return;

    g_autofree char *sent = base_text_size(progress->sent_bytes), *total = base_text_size(total_bytes);
    g_autofree char *text = g_strdup_printf("shipping %s of %s", sent, total);
    progress->drawn_mono_ns = base_mono_ns();
    disp_screen_draw((double)progress->sent_bytes / (double)MAX(total_bytes, 1), text);
}

void disp_progress_shipped(const struct disp_progress *progress, uint64_t n_files, uint64_t total_bytes)
{
    g_autofree char *sent = base_text_size(progress->sent_bytes), *total = base_text_size(total_bytes);

    if (n_files && progress->sent_bytes >= total_bytes)
        disp_screen_log("shipped %lu file%s, %s.", n_files, base_plural(n_files), total);
    else if (n_files && progress->sent_bytes)
        disp_screen_log("shipped %s; the pool had the rest of the %lu file%s, %s in all.", sent, n_files,
                        base_plural(n_files), total);
    else if (n_files)
        disp_screen_log("shipped 0 bytes: the pool had the %lu file%s, %s, already.", n_files,
                        base_plural(n_files), total);
}

void disp_progress_mention_obstacle(struct disp_progress *progress, const msg_Plan *plan)
{
    const char *obstacle = disp_obstacle(plan);

    if (!obstacle || !progress->stuck_mono_ns)
        progress->stuck_mono_ns = obstacle ? base_mono_ns() : 0;
    if (obstacle && obstacle != progress->told_obstacle &&
        base_seconds_since(progress->stuck_mono_ns) > PATIENCE_S) {
        disp_screen_log("job %lu is waiting: %s.", plan->status.id, obstacle);
        progress->told_obstacle = obstacle;
    }
}

void disp_progress_show(struct disp_progress *progress, const msg_Plan *plan)
{
    const msg_JobStatus *status = &plan->status;
    uint64_t finished = status->done + status->failed;
    const char *obstacle = disp_obstacle(plan);
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *finish = plan->left_s > 0 ? view_finish_brief(plan) : NULL;

    if (status->state == msg_JOB_STAGING)
        return;
    if (!progress->first_mono_ns) {
        progress->first_mono_ns = base_mono_ns();
        progress->first_finished = finished;
    }
    if (!disp_screen_is_live()) {
        disp_progress_mention_obstacle(progress, plan);
        return;
    }

    g_string_printf(text, "%lu/%lu%s", finished, status->tasks, status->open ? "+" : "");
    if (status->failed)
        g_string_append_printf(text, "  %lu failed", status->failed);
    if (obstacle)
        g_string_append_printf(text, "  %s", obstacle);
    else
        g_string_append_printf(text, "  %u running", status->running);
    if (!obstacle && finished > progress->first_finished)
        disp_rate_append(g_string_append(text, "  "), (double)(finished - progress->first_finished) /
                                                          base_seconds_since(progress->first_mono_ns));
    if (!obstacle && finish)
        g_string_append_printf(text, "  %s", finish);
    disp_screen_draw((double)finished / (double)MAX(status->tasks, 1), text->str);
}

void disp_progress_sum_up(const msg_JobStatus *status, uint64_t n_files)
{
    g_autofree char *took = base_text_duration(status->finished_unix_s - status->created_unix_s);
    g_autofree char *files =
        n_files ? g_strdup_printf("; %lu file%s came back", n_files, base_plural(n_files)) : g_strdup("");

    if (status->state == msg_JOB_CANCELLED)
        disp_report_cancelled(status);
    else if (status->failed)
        disp_screen_log("%lu of %lu task%s failed; `fallow status %lu` lists %s.", status->failed,
                        status->tasks, base_plural(status->tasks), status->id,
                        status->failed == 1 ? "it" : "them");
    else if (status->tasks == 0)
        disp_screen_log("there were no values, so nothing ran.");
    else if (disp_screen_is_live() && status->state == msg_JOB_DONE)
        disp_screen_log("job %lu: %lu task%s done in %s%s.", status->id, status->done,
                        base_plural(status->done), took, files);
    if (status->state == msg_JOB_FAILED && status->done + status->failed < status->tasks)
        disp_screen_log("job %lu halted, as --halt asked, with %lu of its tasks unfinished.", status->id,
                        status->tasks - status->done - status->failed);
    if (status->troubled)
        disp_screen_log("job %lu failed: " DISP_TROUBLE
                        ".\nGive each task its own output, as with {#}, on a path with no link in it.",
                        status->id);
    if (status->cut_short && status->state != msg_JOB_CANCELLED)
        disp_screen_log("job %lu was cut short: its `fallow run` ended after %lu line%s of stdin.\nRun the "
                        "later lines as a new job.",
                        status->id, status->tasks, base_plural(status->tasks));
}
