/* What every suite needs: cmocka, and a fixture that runs a case in a new, empty folder. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/files.h"

static inline int enter_new_folder(void **state)
{
    *state = g_dir_make_tmp("fallow-unit.XXXXXX", NULL);
    return *state ? chdir(*state) : -1;
}

static inline int remove_folder(void **state)
{
    g_autofree char *folder = *state;
    return chdir("/") < 0 ? -1 : base_remove_tree(AT_FDCWD, folder);
}

#define TEST_IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_new_folder, remove_folder)

static inline void write_file(const char *path, const char *content)
{
    assert_true(g_file_set_contents_full(path, content, -1, G_FILE_SET_CONTENTS_NONE, 0644, NULL));
}

static inline void assert_file_holds(const char *path, const char *expected)
{
    g_autofree char *content = NULL;
    assert_true(g_file_get_contents(path, &content, NULL, NULL));
    assert_string_equal(content, expected);
}

static inline void assert_absent(const char *path)
{
    assert_int_equal(faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW), -1);
}
