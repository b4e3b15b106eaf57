#include "dispatcher/dry_run.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "dispatcher/pool/client.h"
#include "dispatcher/show.h"
#include "view/prospect.h"

#define SHOWN_TASKS 5
/* An embedded pool that has just been started answers before its agent has joined. */
#define AGENT_PATIENCE_S 10
#define RETRY_MS 50

struct inquiry {
    struct disp_client *client;
    msg_Message question;
    msg_Plan answer; /* without its strings and lists */
    int64_t start_mono_ns;
    struct wire_timer retry;
};

static void ask(void *context)
{
    const struct inquiry *inquiry = context;
    wire_link_send(inquiry->client->link, &inquiry->question);
}

static int on_message(void *context, const msg_Message *message)
{
    struct inquiry *inquiry = context;
    struct disp_client *client = inquiry->client;

    if (message->which_body != msg_Message_plan_tag)
        return 0;
    if (client->embedded && message->plan.wait == msg_WAIT_AGENT &&
        base_seconds_since(inquiry->start_mono_ns) < AGENT_PATIENCE_S) {
        wire_timer_start(client->loop, &inquiry->retry, RETRY_MS);
        return 0;
    }
    inquiry->answer = message->plan;
    wire_link_close(g_steal_pointer(&client->link));
    wire_loop_stop(client->loop);
    return 0;
}

static void on_ended(void *context, int error)
{
    disp_client_die(((const struct inquiry *)context)->client, error);
}

static void print_tasks(const struct disp_quote *quote, const msg_Quote *message)
{
    printf("tasks    %lu\n", message->tasks);
    for (uint64_t task = 0; task < MIN(message->tasks, SHOWN_TASKS); task++) {
        g_autoptr(GString) payload = disp_quote_payload(quote, task);
        g_autofree char *text = view_task_text(&message->spec, (struct wire_values){bytes_of(payload), task});
        printf("           %s\n", text);
    }
    if (message->tasks > SHOWN_TASKS)
        printf("           and %lu more\n", message->tasks - SHOWN_TASKS);
}

static void print_paths(GHashTable *table, GHashTable *except)
{
    g_autoptr(GList) paths = g_list_sort(g_hash_table_get_keys(table), (GCompareFunc)strcmp);

    for (const GList *each = paths; each; each = each->next) {
        g_autofree char *path = base_text_printable(bytes_of_text(each->data));
        if (!except || !g_hash_table_contains(except, each->data))
            printf("           %s\n", path);
    }
}

static void print_shipment(const struct disp_feed *feed)
{
    const struct disp_shipment *shipment = &feed->shipment;
    const msg_JobSpec *spec = &feed->job.spec;
    g_autofree char *size = base_text_size(shipment->size_bytes);

    if (shipment->n_files)
        printf("ships    %lu file%s, %s, less what the pool has already\n", shipment->n_files,
               base_plural(shipment->n_files), size);
    else
        printf("ships    nothing%s\n", spec->in_place   ? ": tasks run in place"
                                       : spec->has_site ? ""
                                                        : ": the job names no file here");
    print_paths(shipment->files, shipment->unsent);
    print_paths(shipment->outside.blobs, NULL);
    if (spec->has_site)
        printf("where    %s%s\n", disp_site_text(&spec->site),
               spec->site.folders.size ? "; what lies there is not sent" : "");
    print_paths(shipment->unsent, NULL);
    if (shipment->n_sampled)
        printf("crowded  in %u folder%s, tasks see only some of the files that stay at home\n",
               shipment->n_sampled, base_plural(shipment->n_sampled));
}

static void print_prospect(const msg_Plan *plan)
{
    g_autofree char *finish = view_finish_text(plan);

    if (plan->agents)
        printf("pool     %u machine%s could run it; owners leave %u core%s now\n", plan->agents,
               base_plural(plan->agents), plan->cores, base_plural(plan->cores));
    else
        printf("pool     %s\n", plan->wait == msg_WAIT_MATCH ? VIEW_NO_MATCH : VIEW_NO_AGENT);
    printf("finish   %s\n", finish);
}

int disp_dry_run(const struct disp_request *request)
{
    static const struct wire_link_handler handler = {on_message, on_ended};
    static struct disp_feed feed;
    static struct inquiry inquiry;
    struct disp_client *client = disp_client_new();

    disp_feed_init(&feed, request, client);
    feed.all_at_once = true;
    disp_feed_next(&feed);

    struct disp_quote *quote = disp_quote_new(&feed);
    inquiry = (struct inquiry){client,
                               {msg_Message_quote_tag, .quote = disp_quote_message(quote)},
                               .start_mono_ns = base_mono_ns(),
                               .retry = {ask, &inquiry}};
    disp_client_connect(client, &handler, &inquiry);
    ask(&inquiry);
    wire_loop_run(client->loop);

    print_tasks(quote, &inquiry.question.quote);
    if (inquiry.question.quote.tasks) {
        print_shipment(&feed);
        print_prospect(&inquiry.answer);
    }
    disp_quote_free(quote);
    return BASE_EXIT_DONE;
}
