/* Puts a job's messages in order: Session, then Values and Inputs, then Grow; and again for more of stdin. */
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "dispatcher/commands/parallel.h"
#include "dispatcher/submit/software.h"
#include "dispatcher/submit/submit.h"

#define FRAMES_MAX_BYTES GIB

/* A template as the user wrote it, in the form that the pool takes. It lives as long as the process. */
static char *resolve(const struct disp_feed *feed, const char *text)
{
    if (feed->request.jsdl)
        return g_strdup(text);
    if (feed->request.once)
        return wire_template_escape(text);
    disp_parallel_refuse_replacements(text);
    return disp_params_resolve(feed->sources.table, text);
}

static const struct disp_request *resolve_templates(struct disp_feed *feed,
                                                    const struct disp_request *request, size_t n_words)
{
    struct disp_request *own = &feed->request;

    *own = *request;
    own->arguments = g_new0(char *, n_words + 1);
    own->inputs = g_ptr_array_new();
    for (size_t i = 0; i < n_words; i++)
        own->arguments[i] = resolve(feed, request->arguments[i]);
    for (guint i = 0; i < request->inputs->len; i++)
        g_ptr_array_add(own->inputs, resolve(feed, request->inputs->pdata[i]));
    if (request->outputs) {
        g_auto(GStrv) globs = wire_list_to_strings(bytes_of(request->outputs));
        own->outputs = g_string_new(NULL);
        for (char **glob = globs; *glob; glob++) {
            g_autofree char *resolved = resolve(feed, *glob);
            wire_list_add(own->outputs, bytes_of_text(resolved));
        }
    }
    if (request->saves.folder.data) {
        g_autofree char *folder = bytes_to_text(request->saves.folder);
        own->saves.folder = bytes_of_text(resolve(feed, folder));
    }
    return own;
}

static void look_at_earlier_job(msg_JobSpec *spec, const struct disp_client *pool)
{
    const msg_Message *answer =
        disp_client_ask(disp_client_new_aside(pool), WIRE_MESSAGE(query, msg_QUERY_STATUS, spec->after),
                        msg_Message_plan_tag);

    spec->after = answer->plan.status.id;
    spec->after_is_home = answer->plan.status.collected;
}

void disp_feed_init(struct disp_feed *feed, const struct disp_request *request,
                    const struct disp_client *pool)
{
    bool in_place = pool->embedded;
    size_t n_words = 0;

    while (request->arguments[n_words] && !disp_is_source_marker(request->arguments[n_words]))
        n_words++;
    if (n_words == 0)
        base_die(BASE_EXIT_USAGE, "`fallow run` needs a command, as in `fallow run gzip -k {} ::: *.csv`.\n"
                                  "If the values are commands, write `fallow run bash -c {}`.");
    if (request->once && (request->arguments[n_words] || request->params || request->colsep || request->cost))
        base_die(BASE_EXIT_USAGE, "--once runs one command, so it takes no values.\n"
                                  "Leave it out; or, if ::: is text, quote the whole command as one string.");

    *feed =
        (struct disp_feed){.all_at_once = request->detach || request->waits, .frames = g_string_new(NULL)};
    disp_sources_init(&feed->sources, request, n_words);
    request = resolve_templates(feed, request, n_words);
    feed->cost_column = request->cost ? disp_params_cost_column(feed->sources.table, request->cost) : 0;
    if (feed->cost_column > feed->sources.n_columns)
        base_die(BASE_EXIT_USAGE,
                 "--cost %u names a value that tasks lack: each has %u.\nAdd the costs with :::+.",
                 feed->cost_column, feed->sources.n_columns);
    disp_job_init(&feed->job, request, n_words, &feed->sources, in_place);
    if (request->waits && !in_place)
        look_at_earlier_job(&feed->job.spec, pool);
    feed->job.spec.submitted_unix_ns = base_clock_ns(CLOCK_REALTIME);
    disp_shipment_init(&feed->shipment, feed->job.folder, &feed->job.spec, disp_sharing_new(pool));
    feed->shipment.frames = feed->frames;
    if (!in_place) {
        g_auto(GStrv) home = g_get_environ();
        if (!request->lacks_software)
            disp_software_add(&feed->job, home, &feed->shipment);
        feed->names = disp_names_new(&feed->job, request, &feed->sources);
    }
    feed->job.spec.recipe = disp_resume_recipe(&feed->job, request);
}

/* `column` counts from 1 within the axis. */
static void add_cost(GString *traits, const struct disp_axis *axis, guint index, uint32_t column)
{
    struct bytes columns = disp_axis_value(axis, index), value = {0};

    while (column--)
        if (!wire_payload_next(&columns, &value))
            value.size = 0;

    g_autofree char *text = bytes_to_text(value);
    char *end;
    double cost_s = g_ascii_strtod(g_strstrip(text), &end);
    bool is_number = end > text && !*end;
    if (!is_number)
        cost_s = base_text_parse_duration(text);
    if (!(cost_s > 0 || (is_number && cost_s == 0)) || cost_s > FLT_MAX)
        base_die(BASE_EXIT_USAGE,
                 "value %lu of the --cost column is \"%s\".\nA cost is a time, such as 90 or 15m.",
                 axis->first + index + 1, text);
    /* On the wire, 0 states nothing. */
    WIRE_LIST_ADD(traits, Traits, &(msg_Traits){.cost_s = (float)MAX(cost_s, 1e-6)});
}

static void add_values(struct disp_feed *feed)
{
    g_autoptr(GString) items = g_string_new(NULL);
    g_autoptr(GString) traits = g_string_new(NULL);
    uint32_t columns_before = 0;
    uint64_t tasks = 1;

    for (uint32_t number = 1; number <= feed->sources.n_axes; number++) {
        const struct disp_axis *axis = &feed->sources.axes[number - 1];
        if (__builtin_mul_overflow(tasks, axis->ends->len, &tasks) || tasks > WIRE_MAX_TASKS)
            base_die(BASE_EXIT_USAGE, "the sources make more than %lu tasks.\nSplit the job.",
                     WIRE_MAX_TASKS);

        for (guint i = 0; i < axis->ends->len; i++) {
            wire_list_add(items, disp_axis_value(axis, i));
            if (feed->cost_column > columns_before && feed->cost_column <= columns_before + axis->n_columns)
                add_cost(traits, axis, i, feed->cost_column - columns_before);
            if (items->len + traits->len >= WIRE_BATCH_BYTES || i == axis->ends->len - 1) {
                wire_frame_add(feed->frames, WIRE_MESSAGE(values, number, bytes_of(items), bytes_of(traits)));
                g_string_truncate(items, 0);
                g_string_truncate(traits, 0);
            }
        }
        columns_before += axis->n_columns;
    }
}

/* It is made last, since the job's needs follow from what is shipped. */
static void prepend_session(struct disp_feed *feed)
{
    g_autoptr(GString) frame = g_string_new(NULL);

    disp_needs_add(&feed->job.spec, feed->job.words, &feed->shipment);
    disp_sharing_settle(feed->shipment.sharing, &feed->job.spec);
    wire_frame_add(frame, WIRE_MESSAGE(session, true, feed->job.spec));
    g_string_prepend_len(feed->frames, frame->str, (gssize)frame->len);
}

void disp_feed_next(struct disp_feed *feed)
{
    bool is_first = !feed->started;

    g_string_truncate(feed->frames, 0);
    do {
        if (feed->sources.streaming)
            disp_sources_read(&feed->sources);
        add_values(feed);
        if (feed->names)
            disp_names_ship(feed->names, &feed->sources, !feed->started, &feed->shipment);
        if (feed->frames->len > FRAMES_MAX_BYTES)
            base_die(BASE_EXIT_USAGE, "the job's values and file names take more than 1 GiB.\nSplit it.");
        feed->started = true;
    } while (feed->sources.streaming && feed->all_at_once);

    if (feed->request.resume)
        disp_resume_add_skips(feed);
    if (is_first)
        prepend_session(feed);
    feed->ended = !feed->sources.streaming;
    wire_frame_add(feed->frames, WIRE_MESSAGE(grow, feed->ended));
}
