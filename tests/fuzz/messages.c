/* What comes over the network. */
#include <pb_common.h>

#include "tests/fuzz/fuzz.h"
#include "wire/format/platform.h"
#include "wire/format/software.h"
#include "wire/format/ticket.h"

/* What was decoded can be passed on, and arrives the same. */
static bool parse_frames(struct bytes input)
{
    msg_Message message, copy;

    while (wire_frame_next(&input, WIRE_FRAME_MAX_BYTES, &message) > 0) {
        g_autoptr(GString) once = wire_message_copy(&message, &copy);
        g_autoptr(GString) twice = wire_message_copy(&copy, &message);
        assert(g_string_equal(once, twice));
    }
    return input.size == 0;
}

static void make_frames(GString *out)
{
    pb_field_iter_t field;
    msg_Message message = {0};

    wire_frame_add(out, WIRE_MESSAGE(pull, .cursor = 7));
    for (bool more = pb_field_iter_begin(&field, &msg_Message_msg, &message); more;
         more = pb_field_iter_next(&field))
        wire_frame_add(out, &(msg_Message){.which_body = field.tag});
}

static bool parse_spec(struct bytes input)
{
    msg_JobSpec spec;

    if (!WIRE_DECODE(input, JobSpec, &spec))
        return false;
    g_strfreev(wire_list_to_strings(spec.words));
    g_free(wire_platform_lack((msg_Platform){0}, spec.needs));
    return wire_software_is_valid(&spec);
}

static void make_spec(GString *out)
{
    g_autoptr(GString) words = g_string_new(NULL);
    g_autoptr(GString) bundles = g_string_new(NULL);

    wire_list_add(words, bytes_of_text("echo {}"));
    WIRE_LIST_ADD(bundles, Bundle, (&(msg_Bundle){bytes_of_text("/home/ann/env"), .has_blob = true}));
    wire_encode(out, &msg_JobSpec_msg,
                &(msg_JobSpec){.words = bytes_of(words),
                               .bundles = bytes_of(bundles),
                               .has_needs = true,
                               .needs = {.features = 6, .libc = wire_platform_libc("2.36")}});
}

static bool parse_token(struct bytes input)
{
    g_autofree char *why = NULL;
    return wire_ticket_parse(fuzz_text(input), &(msg_Ticket){0}, &why) == 0;
}

static void make_token(GString *out)
{
    g_autofree char *token = wire_ticket_format(&(msg_Ticket){.address = "pool.example:7411"});
    g_string_append(out, token);
}

/* What lies behind a token's checksum, which no mutation gets past. */
static bool parse_ticket(struct bytes input)
{
    msg_Ticket ticket;

    if (!WIRE_DECODE(input, Ticket, &ticket))
        return false;

    g_autofree char *token = wire_ticket_format(&ticket);
    assert(parse_token(bytes_of_text(token)));
    assert(wire_role_name(ticket.role) && wire_ticket_taker(&ticket));
    return true;
}

static void make_ticket(GString *out)
{
    wire_encode(out, &msg_Ticket_msg, &(msg_Ticket){.address = "pool.example:7411", .role = msg_ROLE_USER});
}

const struct fuzz_target fuzz_messages[] = {
    {"frames", parse_frames, .make_seed = make_frames},
    {"spec", parse_spec, .make_seed = make_spec},
    {"token", parse_token, .make_seed = make_token},
    {"ticket", parse_ticket, .make_seed = make_ticket},
    {NULL},
};
