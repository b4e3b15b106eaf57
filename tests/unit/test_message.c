#include <errno.h>

#include "tests/unit/suite.h"
#include "wire/format/ticket.h"

static GString *sample_frame(void)
{
    GString *frame = g_string_new(NULL);
    msg_JobSpec spec = {msg_TASK_SHELL, bytes_of_text("\4echo"), .folder = bytes_of_text("/a"), .axes = 2};

    wire_frame_add(frame, WIRE_MESSAGE(job_brief, 7, 3, true, spec, bytes_of_text("inputs")));
    return frame;
}

static void a_frame_is_taken_only_when_whole(void **state)
{
    g_autoptr(GString) frame = sample_frame();
    struct bytes stream;
    msg_Message message;

    for (size_t size = 0; size < frame->len; size++) {
        stream = bytes_at(frame->str, size);
        assert_int_equal(wire_frame_next(&stream, KIB, &message), 0);
    }
    stream = bytes_of(frame);
    assert_int_equal(wire_frame_next(&stream, KIB, &message), 1);
    assert_int_equal(stream.size, 0);
    assert_int_equal(message.job_brief.job, 7);
    assert_true(bytes_equal(message.job_brief.spec.folder, bytes_of_text("/a")));
}

static void an_oversized_frame_is_refused_by_its_header(void **state)
{
    struct bytes stream = bytes_at("\0\0\4\1", 4);
    assert_int_equal(wire_frame_next(&stream, KIB, &(msg_Message){0}), -EMSGSIZE);
}

static void a_number_in_place_of_bytes_is_malformed(void **state)
{
    assert_false(WIRE_DECODE(bytes_at("\x18\x05", 2), Hello, &(msg_Hello){0}));
}

static void fields_beyond_sixteen_bit_sizes_survive(void **state)
{
    g_autofree char *data = g_strnfill(WIRE_CHUNK_BYTES, 'x');
    msg_Message copy;
    g_autoptr(GString) storage = wire_message_copy(WIRE_MESSAGE(chunk, .data = bytes_of_text(data)), &copy);

    assert_true(storage->len > WIRE_CHUNK_BYTES);
    assert_true(bytes_equal(copy.chunk.data, bytes_of_text(data)));
}

static void assert_inside(struct bytes view, struct bytes whole)
{
    assert_true(view.size == 0 ||
                (view.data >= whole.data && view.data + view.size <= whole.data + whole.size));
}

static void mutated_frames_never_yield_views_outside_the_input(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GString) frame = sample_frame();
    int n_decoded = 0;

    for (int round = 0; round < 200000; round++) {
        g_autofree uint8_t *data = g_memdup2(frame->str, frame->len);
        struct bytes whole = bytes_at(data, frame->len), stream = whole;
        g_autoptr(GString) again = g_string_new(NULL);
        msg_Message message;

        for (int n = 0; n <= round % 3; n++)
            data[g_rand_int_range(random, WIRE_FRAME_HEADER_BYTES, (int)frame->len)] =
                (uint8_t)g_rand_int(random);
        if (wire_frame_next(&stream, KIB, &message) != 1)
            continue;
        n_decoded++;
        wire_frame_add(again, &message);
        if (message.which_body == msg_Message_job_brief_tag) {
            assert_inside(message.job_brief.inputs, whole);
            assert_inside(message.job_brief.spec.words, whole);
        }
    }
    assert_in_range(n_decoded, 1000, 199000);
}

static void a_list_stops_at_a_malformed_item(void **state)
{
    struct bytes list = bytes_at("\1a\0\5bc", 6), item;

    assert_true(wire_list_next(&list, &item) && bytes_equal(item, bytes_of_text("a")));
    assert_true(wire_list_next(&list, &item) && item.size == 0);
    assert_false(wire_list_next(&list, &item));
    assert_int_equal(list.size, 3);
}

static void any_change_to_a_token_is_noticed(void **state)
{
    for (const char *address = "host:7411"; *address != ':'; address++) {
        msg_Ticket ticket = {.pin = {1}, .secret = {0xff, 0xfe, 0xfb}, .role = msg_ROLE_AGENT}, parsed;
        g_strlcpy(ticket.address, address, sizeof ticket.address);
        g_autofree char *token = wire_ticket_format(&ticket);

        assert_int_equal(wire_ticket_parse(token, &parsed, NULL), 0);
        assert_string_equal(parsed.address, address);
        assert_memory_equal(parsed.secret, ticket.secret, WIRE_SECRET_BYTES);
        for (size_t i = 0; token[i]; i++) {
            g_autofree char *changed = g_strdup(token), *cut = g_strndup(token, i), *why = NULL,
                            *why_cut = NULL;
            changed[i] = changed[i] == 'A' ? 'B' : 'A';
            assert_int_equal(wire_ticket_parse(changed, &parsed, &why), -EINVAL);
            assert_int_equal(wire_ticket_parse(cut, &parsed, &why_cut), -EINVAL);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_is_taken_only_when_whole),
        cmocka_unit_test(an_oversized_frame_is_refused_by_its_header),
        cmocka_unit_test(a_number_in_place_of_bytes_is_malformed),
        cmocka_unit_test(fields_beyond_sixteen_bit_sizes_survive),
        cmocka_unit_test(mutated_frames_never_yield_views_outside_the_input),
        cmocka_unit_test(a_list_stops_at_a_malformed_item),
        cmocka_unit_test(any_change_to_a_token_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
