#include "wire/format/message.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <pb_common.h>
#include <pb_decode.h>
#include <pb_encode.h>

#include "base/files.h"

#define VARINT_MAX_BYTES 10

/* When a peer sends a number where bytes belong, nanopb hands the callback a stream over its own stack.
 * Streams over the real input are told apart by this mark, which substreams inherit. */
static const char in_input[] = "malformed message";

bool wire_bytes_callback(pb_istream_t *in, pb_ostream_t *out, const pb_field_t *field)
{
    struct bytes *value = field->pData;

    if (in) {
        if (in->errmsg != in_input)
            return false;
        *value = bytes_at(in->state, in->bytes_left);
        return pb_read(in, NULL, in->bytes_left);
    }
    return value->size == 0 ||
           (pb_encode_tag_for_field(out, field) && pb_encode_string(out, value->data, value->size));
}

static bool append_to_buffer(pb_ostream_t *stream, const pb_byte_t *data, size_t size)
{
    bytes_append(stream->state, bytes_at(data, size));
    return true;
}

void wire_encode(GString *out, const pb_msgdesc_t *type, const void *value)
{
    pb_ostream_t stream = {.callback = append_to_buffer, .state = out, .max_size = SIZE_MAX};
    bool encoded = pb_encode(&stream, type, value);
    assert(encoded);
}

bool wire_decode(struct bytes encoded, const pb_msgdesc_t *type, void *value, size_t value_size)
{
    pb_istream_t stream = pb_istream_from_buffer(encoded.data, encoded.size);

    stream.errmsg = in_input;
    memset(value, 0, value_size);
    return pb_decode_ex(&stream, type, value, PB_DECODE_NOINIT);
}

static void insert_length(GString *list, size_t at, size_t length)
{
    pb_byte_t varint[VARINT_MAX_BYTES];
    pb_ostream_t stream = pb_ostream_from_buffer(varint, sizeof varint);

    pb_encode_varint(&stream, length);
    g_string_insert_len(list, (gssize)at, (const char *)varint, (gssize)stream.bytes_written);
}

void wire_list_add(GString *list, struct bytes item)
{
    insert_length(list, list->len, item.size);
    bytes_append(list, item);
}

void wire_list_encode(GString *list, const pb_msgdesc_t *type, const void *value)
{
    size_t start = list->len;
    wire_encode(list, type, value);
    insert_length(list, start, list->len - start);
}

bool wire_list_next(struct bytes *list, struct bytes *out_item)
{
    pb_istream_t stream = pb_istream_from_buffer(list->data, list->size);
    uint32_t size;

    if (list->size == 0 || !pb_decode_varint32(&stream, &size) || size > stream.bytes_left)
        return false;
    *out_item = bytes_at(stream.state, size);
    *list = bytes_at(out_item->data + size, stream.bytes_left - size);
    return true;
}

bool wire_list_decode(struct bytes *list, const pb_msgdesc_t *type, void *value, size_t value_size)
{
    struct bytes rest = *list, item;

    if (!wire_list_next(&rest, &item) || !wire_decode(item, type, value, value_size))
        return false;
    *list = rest;
    return true;
}

char **wire_list_to_strings(struct bytes list)
{
    GPtrArray *strings = g_ptr_array_new();

    for (struct bytes item; wire_list_next(&list, &item);)
        g_ptr_array_add(strings, bytes_to_text(item));
    g_ptr_array_add(strings, NULL);
    return (char **)g_ptr_array_free(strings, FALSE);
}

/* As wire_encode() would, but that walks every kind of message, and then the body twice for its size. */
static void encode_message(GString *out, const msg_Message *message)
{
    static const pb_msgdesc_t *_Atomic types[128];
    pb_ostream_t stream = {.callback = append_to_buffer, .state = out, .max_size = SIZE_MAX};
    pb_size_t tag = message->which_body;
    pb_field_iter_t field;

    assert(tag < G_N_ELEMENTS(types));
    if (!types[tag] && pb_field_iter_begin_const(&field, &msg_Message_msg, message) &&
        pb_field_iter_find(&field, tag))
        types[tag] = field.submsg_desc;
    if (types[tag] && pb_encode_tag(&stream, PB_WT_STRING, tag))
        wire_list_encode(out, types[tag], &message->hello);
}

void wire_frame_add(GString *out, const msg_Message *message)
{
    size_t body = out->len + WIRE_FRAME_HEADER_BYTES;

    g_string_set_size(out, body);
    encode_message(out, message);
    uint32_t header = htobe32((uint32_t)(out->len - body));
    memcpy(out->str + body - sizeof header, &header, sizeof header);
}

int wire_frame_next(struct bytes *stream, size_t max_bytes, msg_Message *out_message)
{
    uint32_t header;

    if (stream->size < sizeof header)
        return 0;
    memcpy(&header, stream->data, sizeof header);
    size_t size = be32toh(header);
    if (size > max_bytes)
        return -EMSGSIZE;
    if (stream->size < sizeof header + size)
        return 0;
    if (!WIRE_DECODE(bytes_at(stream->data + sizeof header, size), Message, out_message))
        return -EBADMSG;
    *stream = bytes_after(*stream, sizeof header + size);
    return 1;
}

int wire_frame_write(int fd, const msg_Message *message)
{
    g_autoptr(GString) frame = g_string_sized_new(255);
    wire_frame_add(frame, message);
    return base_write_all(fd, bytes_of(frame));
}

int wire_frame_read(int fd, GString *storage, msg_Message *out_message)
{
    uint32_t header;

    if (base_read_all(fd, &header, sizeof header) != sizeof header)
        return -ECONNRESET;
    size_t size = be32toh(header);
    if (size > WIRE_BRIEF_MAX_BYTES)
        return -EMSGSIZE;
    g_string_set_size(storage, size);
    if (base_read_all(fd, storage->str, size) != (ssize_t)size)
        return -ECONNRESET;
    return WIRE_DECODE(bytes_of(storage), Message, out_message) ? 0 : -EBADMSG;
}

GString *wire_message_copy(const msg_Message *message, msg_Message *out_copy)
{
    GString *storage = g_string_new(NULL);

    encode_message(storage, message);
    WIRE_DECODE(bytes_of(storage), Message, out_copy);
    return storage;
}

struct wire_hex wire_hex_of(const uint8_t hash[WIRE_HASH_BYTES])
{
    static const char digits[] = "0123456789abcdef";
    struct wire_hex hex = {{0}};

    for (size_t i = 0; i < WIRE_HASH_BYTES; i++) {
        hex.text[2 * i] = digits[hash[i] >> 4];
        hex.text[2 * i + 1] = digits[hash[i] & 15];
    }
    return hex;
}
