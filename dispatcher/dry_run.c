#include "dispatcher/dry_run.h"

#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "dispatcher/pool/client.h"
#include "dispatcher/prospect.h"
#include "dispatcher/show.h"

#define SHOWN_TASKS 5

static void print_tasks(const struct disp_quote *quote, const msg_Quote *message)
{
    printf("tasks    %lu\n", message->tasks);
    for (uint64_t task = 0; task < MIN(message->tasks, SHOWN_TASKS); task++) {
        g_autoptr(GString) payload = disp_quote_payload(quote, task);
        g_autofree char *text = disp_task_text(&message->spec, (struct wire_values){bytes_of(payload), task});
        printf("           %s\n", text);
    }
    if (message->tasks > SHOWN_TASKS)
        printf("           and %lu more\n", message->tasks - SHOWN_TASKS);
}

static void print_shipment(const struct disp_feed *feed)
{
    uint64_t n_files = feed->shipment.n_files;
    g_autofree char *size = base_text_size(feed->shipment.size_bytes);

    if (n_files)
        printf("ships    %lu file%s, %s, less what the pool has already\n", n_files, base_plural(n_files),
               size);
    else
        printf("ships    nothing: %s\n",
               feed->job.spec.in_place ? "tasks run in place" : "the job names no file here");
}

static void print_prospect(const msg_Plan *plan)
{
    g_autofree char *finish = disp_finish_text(plan);

    if (plan->agents)
        printf("pool     %u machine%s could run it, with %u core%s free of their owners now\n", plan->agents,
               base_plural(plan->agents), plan->cores, base_plural(plan->cores));
    else
        printf("pool     %s\n", plan->wait == msg_WAIT_MATCH ? DISP_NO_MATCH : DISP_NO_AGENT);
    printf("finish   %s\n", finish);
}

int disp_dry_run(const struct disp_request *request)
{
    static struct disp_feed feed;
    struct disp_client *client = disp_client_new();

    disp_feed_init(&feed, request, client->embedded);
    feed.all_at_once = true;
    disp_feed_next(&feed);

    struct disp_quote *quote = disp_quote_new(&feed);
    msg_Message question = {.which_body = msg_Message_quote_tag, .quote = disp_quote_message(quote)};
    const msg_Plan *plan = &disp_client_ask(client, &question, msg_Message_plan_tag)->plan;

    print_tasks(quote, &question.quote);
    if (question.quote.tasks) {
        print_shipment(&feed);
        print_prospect(plan);
    }
    disp_quote_free(quote);
    return BASE_EXIT_DONE;
}
