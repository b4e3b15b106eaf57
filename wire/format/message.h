/* Encoding and decoding of messages, lists and frames. Decoded `struct bytes` fields point into the input. */
#pragma once

#include "base/bytes.h"
#include "wire/fallow.pb.h"

#define WIRE_VERSION 1

/* The protocol's limits; docs/protocol.md explains them. */
#define WIRE_HELLO_MAX_BYTES (4 * KIB)
#define WIRE_FRAME_MAX_BYTES MIB        /* to the coordinator */
#define WIRE_BRIEF_MAX_BYTES (48 * MIB) /* from the coordinator */
#define WIRE_BATCH_BYTES (128 * KIB)    /* a list is sent once it has grown to this */
#define WIRE_CHUNK_BYTES (256 * KIB)
#define WIRE_PACK_MAX_BYTES (64 * KIB)
#define WIRE_INLINE_OUTPUT_MAX_BYTES (32 * KIB)
#define WIRE_DETAIL_MAX_BYTES KIB
#define WIRE_TAIL_MAX_BYTES (16 * KIB) /* of each stream */
#define WIRE_SPEC_MAX_BYTES (512 * KIB)
#define WIRE_OUTPUTS_MAX_BYTES (16 * KIB)
#define WIRE_PAYLOAD_MAX_BYTES (128 * KIB)
#define WIRE_INPUT_LIST_MAX_BYTES (32 * MIB)
#define WIRE_CHECKPOINT_MAX_BYTES (16 * GIB)
#define WIRE_MAX_AXES 32
#define WIRE_MAX_TASKS UINT64_C(1000000000000)
#define WIRE_MAX_RESUMED_TASKS 10000000
#define WIRE_SKIP_MAX_BYTES KIB
#define WIRE_QUOTE_MAX_TASKS 400
#define WIRE_MIN_WEIGHT 0.01F
#define WIRE_MAX_WEIGHT 100.0F
#define WIRE_NO_QUOTA (UINT64_C(1) << 62)
#define WIRE_MAX_CORES 1000
#define WIRE_MAX_PILOTS 1000
#define WIRE_PILOT_NAME "pilot-%08x" /* from its number */
#define WIRE_MAX_RANKS 4096
#define WIRE_MAX_SEATS 256
#define WIRE_TRAFFIC_MAX_BYTES (256 * KIB)
#define WIRE_FLOW_MAX_BYTES (UINT64_C(1) << 44) /* so that the sums of a whole list fit */

#define WIRE_HASH_BYTES 32
#define WIRE_SECRET_BYTES 32
#define WIRE_NAME_BYTES 64

/* Input.axis for files that every task needs, and for those of one task. */
#define WIRE_AXIS_JOB 0
#define WIRE_AXIS_TASK 255

/* WIRE_MESSAGE(pull, .cursor = 7) points to a Message that lives until the end of the block. */
#define WIRE_MESSAGE(kind, ...) \
    (&(msg_Message){.which_body = msg_Message_##kind##_tag, .kind = {__VA_ARGS__}})

void wire_encode(GString *out, const pb_msgdesc_t *type, const void *value);

/* Clears *value and decodes into it. False if `encoded` is malformed. */
#define WIRE_DECODE(encoded, type, value) wire_decode(encoded, &msg_##type##_msg, (value), sizeof(msg_##type))
bool wire_decode(struct bytes encoded, const pb_msgdesc_t *type, void *value, size_t value_size);

void wire_list_add(GString *list, struct bytes item);
#define WIRE_LIST_ADD(list, type, value) wire_list_encode(list, &msg_##type##_msg, (value))
void wire_list_encode(GString *list, const pb_msgdesc_t *type, const void *value);

/* Takes the first item off *list. False at the end, or at a malformed item, which stays in *list:
 * so a list was whole if it is empty after the loop. */
bool wire_list_next(struct bytes *list, struct bytes *out_item);
#define WIRE_LIST_NEXT(list, type, value) \
    wire_list_decode(list, &msg_##type##_msg, (value), sizeof(msg_##type))
bool wire_list_decode(struct bytes *list, const pb_msgdesc_t *type, void *value, size_t value_size);

/* A list's items as a new, NULL-terminated array of strings. */
char **wire_list_to_strings(struct bytes list);

/* A frame is a four-byte big-endian length and that many bytes of Message. */
#define WIRE_FRAME_HEADER_BYTES 4
void wire_frame_add(GString *out, const msg_Message *message);

/* Takes the first frame off *stream. Returns 1, or 0 if it is incomplete; -EMSGSIZE as soon as its header
 * promises more than `max_bytes`, and -EBADMSG if it is malformed. */
int wire_frame_next(struct bytes *stream, size_t max_bytes, msg_Message *out_message);

/* For programs with no loop: one frame at a time over a blocking descriptor. The message that is read
 * points into `storage`. Both return 0 or a negative errno; -ECONNRESET is the end of the stream. */
int wire_frame_write(int fd, const msg_Message *message);
int wire_frame_read(int fd, GString *storage, msg_Message *out_message);

/* Copies a message: *out_copy points into the new buffer that is returned. */
GString *wire_message_copy(const msg_Message *message, msg_Message *out_copy);

/* Takes the first column off a command task's payload. */
static inline bool wire_payload_next(struct bytes *payload, struct bytes *out_value)
{
    if (payload->size == 0)
        return false;
    *out_value = bytes_at(payload->data, strnlen((const char *)payload->data, payload->size));
    *payload = bytes_after(*payload, MIN(out_value->size + 1, payload->size));
    return true;
}

/* Of the file itself, which may be a slice of its blob. */
static inline uint64_t wire_input_size(const msg_Input *input)
{
    return input->has_slice ? input->slice.size : input->blob.size;
}

/* The run time without the waits for a core. */
static inline float wire_result_alone_s(const msg_Result *result)
{
    return result->alone_s > 0 && result->alone_s < result->run_s ? result->alone_s : result->run_s;
}

static inline bool wire_input_is_outside(const msg_Input *input)
{
    return input->path.size && input->path.data[0] == '/';
}

static inline bool wire_result_failed(const msg_Result *result)
{
    return result->outcome != msg_OUTCOME_EXITED || result->status != 0;
}

static inline uint32_t wire_task_cores(const msg_JobSpec *spec, const msg_Traits *traits)
{
    return MAX(1, traits->has_shape ? traits->shape.cores : spec->shape.cores);
}

/* The job's, unless the task is a machine's part in a gang. */
static inline msg_Shape wire_task_shape(const msg_JobSpec *spec, const msg_Traits *traits)
{
    msg_Shape shape = spec->has_mpi && traits->has_shape ? traits->shape : spec->shape;

    shape.cores = wire_task_cores(spec, traits);
    return shape;
}

static inline uint32_t wire_gang_size(const msg_Gang *gang)
{
    uint32_t count = 0;

    for (struct bytes seats = gang->seats, seat; wire_list_next(&seats, &seat);)
        count++;
    return count;
}

/* A hash in hexadecimal: its file's name. */
struct wire_hex {
    char text[2 * WIRE_HASH_BYTES + 1];
};
struct wire_hex wire_hex_of(const uint8_t hash[WIRE_HASH_BYTES]);
