/* Makes tasks of the messages that would submit a job, as the coordinator does, for a sample of them. */
#include <math.h>

#include "dispatcher/submit/submit.h"

/* Of a list of inputs, only sizes matter to a forecast, and which of the large files an agent has already. */
#define CARGO_FILES 4
/* For the frame's header and the Quote's own fields. */
#define SLACK_BYTES KIB

/* The largest files of a scope, in order; and last, the size of all others. */
struct cargo {
    msg_Blob blobs[CARGO_FILES + 1];
};

struct value {
    struct bytes item, traits;
};

struct disp_quote {
    const struct disp_feed *feed;
    GArray *axes[WIRE_MAX_AXES]; /* of value */
    GHashTable *cargoes;         /* by disp_scope_key() */
    GString *sample, *inputs;
    uint64_t n_tasks;
};

static void take_values(struct disp_quote *quote, msg_Values values)
{
    for (struct value value = {0}; wire_list_next(&values.items, &value.item);) {
        wire_list_next(&values.traits, &value.traits);
        g_array_append_val(quote->axes[values.axis - 1], value);
    }
}

static void take_input(struct disp_quote *quote, const msg_Input *input)
{
    struct cargo *cargo = g_hash_table_lookup(quote->cargoes, disp_scope_key(input->axis, input->key));
    msg_Blob blob = input->blob;

    blob.size = wire_input_size(input);
    if (!cargo)
        g_hash_table_insert(quote->cargoes, disp_scope_key(input->axis, input->key),
                            cargo = g_new0(struct cargo, 1));
    for (int i = 0; i < CARGO_FILES; i++) {
        if (blob.size > cargo->blobs[i].size) {
            msg_Blob smaller = cargo->blobs[i];
            cargo->blobs[i] = blob;
            blob = smaller;
        }
    }
    cargo->blobs[CARGO_FILES].size += blob.size;
}

struct disp_quote *disp_quote_new(const struct disp_feed *feed)
{
    struct disp_quote *quote = g_new(struct disp_quote, 1);
    struct bytes frames = bytes_of(feed->frames);

    *quote = (struct disp_quote){feed, .cargoes = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                 .sample = g_string_new(NULL), .inputs = g_string_new(NULL), .n_tasks = 1};
    for (uint32_t i = 0; i < feed->sources.n_axes; i++)
        quote->axes[i] = g_array_new(FALSE, FALSE, sizeof(struct value));
    for (msg_Message message; wire_frame_next(&frames, frames.size, &message) > 0;) {
        if (message.which_body == msg_Message_values_tag)
            take_values(quote, message.values);
        for (msg_Input input; message.which_body == msg_Message_inputs_tag &&
                              WIRE_LIST_NEXT(&message.inputs.items, Input, &input);)
            take_input(quote, &input);
    }
    for (uint32_t i = 0; i < feed->sources.n_axes; i++)
        quote->n_tasks *= quote->axes[i]->len;
    return quote;
}

void disp_quote_free(struct disp_quote *quote)
{
    for (uint32_t i = 0; i < quote->feed->sources.n_axes; i++)
        g_array_unref(quote->axes[i]);
    g_hash_table_unref(quote->cargoes);
    buffer_free(quote->sample);
    buffer_free(quote->inputs);
    g_free(quote);
}

/* The last axis turns fastest. */
static uint64_t index_on(const struct disp_quote *quote, uint32_t axis, uint64_t task)
{
    for (uint32_t later = quote->feed->sources.n_axes - 1; later > axis; later--)
        task /= quote->axes[later]->len;
    return task % quote->axes[axis]->len;
}

static const struct value *value_on(const struct disp_quote *quote, uint32_t axis, uint64_t task)
{
    return &g_array_index(quote->axes[axis], struct value, index_on(quote, axis, task));
}

GString *disp_quote_payload(const struct disp_quote *quote, uint64_t task)
{
    GString *payload = g_string_new(NULL);

    for (uint32_t axis = 0; axis < quote->feed->sources.n_axes; axis++)
        bytes_append(payload, value_on(quote, axis, task)->item);
    return payload;
}

static void add_inputs(GString *list, const struct disp_quote *quote, uint32_t axis, uint64_t key)
{
    const struct cargo *cargo = g_hash_table_lookup(quote->cargoes, disp_scope_key(axis, key));

    for (int i = 0; cargo && i <= CARGO_FILES && cargo->blobs[i].size; i++)
        WIRE_LIST_ADD(list, Input, (&(msg_Input){.has_blob = true, .blob = cargo->blobs[i]}));
}

static void add_task(struct disp_quote *quote, uint64_t number)
{
    g_autoptr(GString) payload = disp_quote_payload(quote, number);
    g_autoptr(GString) inputs = g_string_new(NULL);
    msg_Task task = {.has_attempt = true, .attempt = {.task = number}, .payload = bytes_of(payload)};

    for (uint32_t axis = 0; axis < quote->feed->sources.n_axes; axis++) {
        struct bytes traits = value_on(quote, axis, number)->traits;
        if (traits.size)
            task.has_traits = WIRE_DECODE(traits, Traits, &task.traits);
        add_inputs(inputs, quote, axis + 1, index_on(quote, axis, number));
    }
    add_inputs(inputs, quote, WIRE_AXIS_TASK, number);
    task.inputs = bytes_of(inputs);
    WIRE_LIST_ADD(quote->sample, Task, &task);
}

/* One task from each of `count` equal stretches. Its place there moves on by the golden ratio: a fixed stride
 * could meet the same value of the last axis every time. */
static void take_sample(struct disp_quote *quote, uint64_t count)
{
    g_string_truncate(quote->sample, 0);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t first = i * quote->n_tasks / count, end = (i + 1) * quote->n_tasks / count;
        add_task(quote, first + (uint64_t)(fmod((double)i * 0.6180339887, 1) * (double)(end - first)));
    }
}

msg_Quote disp_quote_message(struct disp_quote *quote)
{
    const msg_JobSpec *spec = &quote->feed->job.spec;
    g_autoptr(GString) encoded_spec = g_string_new(NULL);
    uint64_t count = MIN(quote->n_tasks, WIRE_QUOTE_MAX_TASKS);

    wire_encode(encoded_spec, &msg_JobSpec_msg, spec);
    add_inputs(g_string_truncate(quote->inputs, 0), quote, WIRE_AXIS_JOB, 0);
    do {
        take_sample(quote, count);
        count /= 2;
    } while (count && encoded_spec->len + quote->sample->len + SLACK_BYTES > WIRE_FRAME_MAX_BYTES);
    return (msg_Quote){true, *spec, quote->n_tasks, bytes_of(quote->sample), bytes_of(quote->inputs)};
}
