#include <sys/stat.h>

#include "base/auto.h"
#include "base/paths.h"
#include "tests/unit/suite.h"

static void only_plain_relative_paths_are_beneath(void **state)
{
    const char *good[] = {"a", "a/b", "...", "..a", "a../.b"};
    const char *bad[] = {"", "/a", "a/", "a//b", ".", "..", "a/./b", "a/../b", "a/.."};

    for (size_t i = 0; i < G_N_ELEMENTS(good); i++)
        assert_true(base_path_is_beneath(bytes_of_text(good[i])));
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_false(base_path_is_beneath(bytes_of_text(bad[i])));
    assert_false(base_path_is_beneath(bytes_at("a\0b", 3)));
}

static void a_longer_name_is_not_within_a_folder(void **state)
{
    assert_string_equal(base_path_within("/a/b", "/a/b/c"), "c");
    assert_string_equal(base_path_within("/a/b", "/a/b"), "");
    assert_string_equal(base_path_within("/", "/a"), "a");
    assert_null(base_path_within("/a/b", "/a/bc"));
}

static void parents_are_made_but_never_through_a_link(void **state)
{
    AUTO_CLOSE int fd = base_open_parent(AT_FDCWD, "a/b/file", 0755);

    assert_true(fd >= 0 && g_file_test("a/b", G_FILE_TEST_IS_DIR));
    assert_int_equal(symlink("a", "link"), 0);
    assert_int_equal(base_open_parent(AT_FDCWD, "link/c/file", 0755), -ELOOP);
    assert_absent("a/c");
}

static void a_tree_deeper_than_any_path_is_removed_without_following_links(void **state)
{
    write_file("precious", "kept");
    assert_int_equal(mkdir("tree", 0700), 0);
    assert_int_equal(symlink(*state, "tree/link"), 0);
    assert_int_equal(chdir("tree"), 0);
    for (int depth = 0; depth < 3000; depth++)
        assert_true(mkdir("down", 0700) == 0 && chdir("down") == 0 && chmod("..", 0100) == 0);
    assert_int_equal(chdir(*state), 0);

    assert_int_equal(base_remove_tree(AT_FDCWD, "tree"), 0);
    assert_absent("tree");
    assert_file_holds("precious", "kept");
}

static void a_change_right_after_a_look_is_never_missed(void **state)
{
    AUTO_CLOSE int fd = open(".", O_RDONLY | O_CLOEXEC);
    int64_t stamp = 0;

    for (int round = 0; round < 200; round++) {
        assert_int_equal(round % 2 ? rmdir("entry") : mkdir("entry", 0700), 0);
        assert_false(base_dir_is_unchanged(&stamp, fd));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_plain_relative_paths_are_beneath),
        cmocka_unit_test(a_longer_name_is_not_within_a_folder),
        TEST_IN_FOLDER(parents_are_made_but_never_through_a_link),
        TEST_IN_FOLDER(a_tree_deeper_than_any_path_is_removed_without_following_links),
        TEST_IN_FOLDER(a_change_right_after_a_look_is_never_missed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
