/* What users type. */
#include "base/hours.h"
#include "base/text.h"
#include "dispatcher/forecast/forecast.h"
#include "dispatcher/map/files.h"
#include "dispatcher/submit/submit.h"
#include "tests/fuzz/fuzz.h"

/* The values follow the first NUL. */
static bool parse_template(struct bytes input)
{
    char *text = fuzz_text(input);
    struct wire_values values = {bytes_after(input, MIN(strlen(text) + 1, input.size)), 41, 7};
    g_autofree char *escaped = wire_template_escape(text);
    g_autoptr(GString) filled = g_string_new(NULL);

    wire_template_fill(filled, escaped, values);
    assert(bytes_equal(bytes_of(filled), bytes_at(text, strlen(text) + 1)));
    g_strfreev(wire_template_command(msg_TASK_COMMAND, (char *[]){text, NULL}, values));
    g_strfreev(wire_template_command(msg_TASK_SHELL, (char *[]){text, NULL}, values));
    return true;
}

static void make_template(GString *out)
{
    static const char seed[] = "a {} '{1.}' \"{2/} $(b {//})\" {#}{seed} | c `d {/.}` $'{1}' <<E\n{2}\nE\n"
                               "\0x/y.z\0it's";
    bytes_append(out, bytes_at(seed, sizeof seed));
}

static bool parse_shell_line(struct bytes input)
{
    g_autoptr(GPtrArray) programs = g_ptr_array_new_with_free_func(g_free);

    disp_programs_list(msg_TASK_SHELL, (char *[]){fuzz_text(input), NULL}, programs);
    return programs->len > 0;
}

static bool parse_range(struct bytes input)
{
    g_autoptr(GString) values = g_string_new(NULL);
    struct disp_range range;

    if (!disp_range_parse(fuzz_text(input), &range))
        return false;
    disp_range_append(&range, 0, values);
    disp_range_append(&range, range.count - 1, values);
    assert(g_ascii_strtod(values->str, NULL) ==
           g_ascii_strtod(fuzz_text(input) + (*input.data == '{'), NULL));
    return true;
}

static bool parse_hours(struct bytes input)
{
    return base_hours_parse(fuzz_text(input), &(struct base_hours){0});
}

static bool parse_moment(struct bytes input)
{
    struct disp_moment moment;

    return disp_moment_parse(fuzz_text(input), DISP_DAY_FIRST, &moment) ||
           disp_moment_parse(fuzz_text(input), DISP_MONTH_FIRST, &moment);
}

static bool parse_topology(struct bytes input)
{
    struct map_topology topology = map_topology_parse(fuzz_text(input));

    assert((uint64_t)topology.levels[0].count * topology.levels[0].slots <= MAP_MAX_SLOTS);
    return true;
}

static bool parse_quantity(struct bytes input)
{
    g_autofree char *shown = base_text_printable(input);

    assert(g_utf8_validate(shown, -1, NULL) && !strpbrk(shown, "\n\033"));
    return base_text_parse_size(fuzz_text(input)) + (uint64_t)base_text_parse_duration(fuzz_text(input)) > 0;
}

const struct fuzz_target fuzz_words[] = {
    {"template", parse_template, .make_seed = make_template},
    {"shell-line", parse_shell_line, "A=(b c) nice -n 5 ./d \"e;\" 2>&1 | bash -c 'f $(g) \\h' # i\n`j`"},
    {"range", parse_range, "{-01.5..20..0.25}", .may_leak = true},
    {"hours", parse_hours, "mon-fri 19:00-07:30, sat, 9-17"},
    {"moment", parse_moment, "1/31/2027 6:05:09.5 PM"},
    {"topology", parse_topology, "8:100,64:10.5, 8:1", .may_leak = true},
    {"quantity", parse_quantity, "1.5 m"},
    {NULL},
};
