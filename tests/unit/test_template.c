#include "tests/unit/suite.h"
#include "wire/format/template.h"

#define VALUES(literal) ((struct wire_values){bytes_at(literal, sizeof(literal)), 41})

static void assert_words(const char *word, struct wire_values values, const char *expected)
{
    g_auto(GStrv) argv = wire_template_command(msg_TASK_COMMAND, (char *[]){(char *)word, NULL}, values);
    g_autofree char *joined = g_strjoinv("|", argv);

    assert_string_equal(joined, expected);
}

static void placeholders_take_paths_apart(void **state)
{
    assert_words("{} {.} {/} {//} {/.} {#}", VALUES("a.b/c.tar.gz"),
                 "a.b/c.tar.gz a.b/c.tar c.tar.gz a.b c.tar 42");
    assert_words("{.} {//}", VALUES("a.b/c"), "a.b/c a.b");
    assert_words("{//}", VALUES("c"), ".");
}

static void several_values_become_several_words(void **state)
{
    assert_words("<{}>", VALUES("a\0b"), "<a|b>");
    assert_words("{2/}{1}", VALUES("a\0b/c"), "ca");
}

static void other_braces_are_text(void **state)
{
    assert_words("{0} {a} {,} { } {1..3} {{}} {", VALUES("x"), "{0} {a} {,} { } {1..3} {x} {");
}

static void seeds_fit_31_bits_and_differ_between_tasks_and_nearby_jobs(void **state)
{
    static const uint32_t jobs[] = {0, 1, 2, 1000, WIRE_SEED_MAX - 1};
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GString) text = g_string_new(NULL);

    for (size_t job = 0; job < G_N_ELEMENTS(jobs); job++) {
        for (uint64_t i = 0; i < 20000; i++) {
            struct wire_values values = {.task = i % 2 ? i : WIRE_MAX_TASKS - i, .seed = jobs[job]};
            wire_template_fill(g_string_truncate(text, 0), "{seed}", values);
            uint64_t seed = g_ascii_strtoull(text->str, NULL, 10);
            assert_in_range(seed, 1, INT32_MAX);
            assert_true(g_hash_table_add(seen, GSIZE_TO_POINTER(seed)));
        }
    }
    assert_words("${seed} {seeds}", VALUES("x"), "${seed} {seeds}");
}

/* bash itself is the oracle. */
static void random_values_come_out_of_bash_as_they_went_in(void **state)
{
    static const char letters[] = "a1 \t\n'\"\\$`(){}[]*?!#&|;<>~=-\xff";
    static char *const lines[] = {"printf %s. {}",
                                  "printf %s. \"{}\"",
                                  "printf %s. '{}'",
                                  "printf %s. {} | cat",
                                  "# don't\nprintf %s. {}",
                                  "printf %s $'{}.'",
                                  "head -c -1 <<E\n{}.\nE",
                                  "head -c -1 <<'E'\n{}.\nE\n",
                                  ": $((1<<2)) \"$(: ')')\"\nprintf %s. {}",
                                  "f() { printf %s {}; }; printf %s \"$(f; echo .)\""};
    g_autoptr(GRand) random = g_rand_new_with_seed(2);

    for (size_t round = 0; round < 400; round++) {
        char value[9] = "";
        for (int i = g_rand_int_range(random, 0, sizeof value); i-- > 0;)
            value[i] = letters[g_rand_int_range(random, 0, sizeof letters - 1)];

        g_auto(GStrv) argv = wire_template_command(msg_TASK_SHELL, &lines[round % G_N_ELEMENTS(lines)],
                                                   (struct wire_values){bytes_at(value, strlen(value) + 1)});
        g_autofree char *out = NULL, *expected = g_strconcat(value, ".", NULL);
        assert_true(g_spawn_sync(NULL, argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &out, NULL, NULL, NULL));
        assert_string_equal(out, expected);
    }
}

static void a_value_cannot_end_a_here_document(void **state)
{
    g_auto(GStrv) argv = wire_template_command(msg_TASK_SHELL, (char *[]){"cat <<'END'\n{}\nEND", NULL},
                                               VALUES("END\ntouch ran"));
    int status;

    assert_true(g_spawn_sync(NULL, argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL, &status, NULL));
    assert_int_not_equal(status, 0);
    assert_absent("ran");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(placeholders_take_paths_apart),
        cmocka_unit_test(several_values_become_several_words),
        cmocka_unit_test(other_braces_are_text),
        cmocka_unit_test(seeds_fit_31_bits_and_differ_between_tasks_and_nearby_jobs),
        TEST_IN_FOLDER(a_value_cannot_end_a_here_document),
        TEST_IN_FOLDER(random_values_come_out_of_bash_as_they_went_in),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
