#include "base/text.h"
#include "tests/unit/suite.h"

static void assert_spelled(char *text, const char *expected)
{
    assert_string_equal(text, expected);
    g_free(text);
}

static void control_characters_and_broken_utf8_are_escaped(void **state)
{
    assert_spelled(base_text_printable(bytes_of_text("na\xc3\xafve \xe2\x82\xac")),
                   "na\xc3\xafve \xe2\x82\xac");
    assert_spelled(base_text_printable(bytes_at("a\033[2J\n\t\0\x7f", 9)), "a\\x1b[2J\\n\\t\\x00\\x7f");
    assert_spelled(base_text_printable(bytes_of_text("\xc2\x9b\xff\xe2\x82")), "\\xc2\\x9b\\xff\\xe2\\x82");
}

static void quantities_take_a_fitting_unit(void **state)
{
    assert_spelled(base_text_duration(0.44), "0.4s");
    assert_spelled(base_text_duration(59.6), "1m00s");
    assert_spelled(base_text_duration(7800), "2h10m");
    assert_spelled(base_text_duration(273600), "3d04h");
    assert_spelled(base_text_size(3 * MIB / 2), "1.5 MiB");
}

static void quantities_are_read_with_their_units(void **state)
{
    const char *wrong[] = {"", "G", "-1G", "1.2.3G", "1,5G", "2X", "1e3", "99999999999T"};

    assert_int_equal(base_text_parse_size("1.5g"), 1536 * MIB);
    assert_int_equal(base_text_parse_size("2 GiB"), base_text_parse_size("2048MB"));
    assert_true(base_text_parse_duration("90") == 90 && base_text_parse_duration("1.5H") == 5400);
    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++)
        assert_true(base_text_parse_size(wrong[i]) == 0 && base_text_parse_duration(wrong[i]) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(control_characters_and_broken_utf8_are_escaped),
        cmocka_unit_test(quantities_are_read_with_their_units),
        cmocka_unit_test(quantities_take_a_fitting_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
