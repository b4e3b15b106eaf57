#include <sys/stat.h>

#include "base/auto.h"
#include "tests/unit/suite.h"
#include "wire/files/bundle.h"
#include "wire/format/software.h"

static int unpack(const msg_Piece *pieces, size_t count)
{
    g_autoptr(GString) list = g_string_new(NULL);

    for (size_t i = 0; i < count; i++)
        WIRE_LIST_ADD(list, Piece, &pieces[i]);
    assert_true(g_file_set_contents("bundle", list->str, (gssize)list->len, NULL));
    assert_int_equal(base_remove_tree(AT_FDCWD, "tree") || mkdir("tree", 0700), 0);

    AUTO_CLOSE int from_fd = open("bundle", O_RDONLY), dir_fd = open("tree", O_PATH);
    return wire_bundle_unpack(from_fd, dir_fd);
}

static void nothing_is_unpacked_outside_or_with_special_bits(void **state)
{
    const msg_Piece link = {msg_PIECE_LINK, bytes_of_text("top"), .data = bytes_of_text("..")},
                    below = {msg_PIECE_FILE, bytes_of_text("top/out")},
                    above = {msg_PIECE_FILE, bytes_of_text("../out")},
                    setuid = {msg_PIECE_FILE, bytes_of_text("top"), 04700};
    struct stat status;

    assert_int_equal(unpack((msg_Piece[]){link, below}, 2), -ELOOP);
    assert_int_equal(unpack((msg_Piece[]){link, setuid}, 2), -EEXIST);
    assert_int_equal(unpack(&above, 1), -EBADMSG);
    assert_absent("out");
    assert_int_equal(unpack(&setuid, 1), 0);
    assert_int_equal(stat("tree/top", &status), 0);
    assert_int_equal(status.st_mode & 07777, 0755);
}

static bool takes(const char *program, const char *bundle)
{
    g_autoptr(GString) programs = g_string_new(NULL);
    g_autoptr(GString) bundles = g_string_new(NULL);

    WIRE_LIST_ADD(programs, Program, &(msg_Program){bytes_of_text(program)});
    WIRE_LIST_ADD(bundles, Bundle, &(msg_Bundle){bytes_of_text(bundle)});
    return wire_software_is_valid(
        &(msg_JobSpec){.programs = bytes_of(programs), .bundles = bytes_of(bundles)});
}

static void a_job_asks_only_about_the_system_and_mounts_only_beside_it(void **state)
{
    const char *programs[] = {"/home/owner/diary", "/usr/../home/owner/diary", "../x", "a/b", "..", ""};
    const char *bundles[] = {"/",    "/proc/self",   "/usr/lib", "/etc", "/dev/shm",
                             "/tmp", "/opt/../proc", "opt",      ""};

    assert_true(takes("sort", "/opt/tool") && takes("/usr/bin/sort", "/tmp/env"));
    for (size_t i = 0; i < G_N_ELEMENTS(programs); i++)
        assert_false(takes(programs[i], "/opt/tool"));
    for (size_t i = 0; i < G_N_ELEMENTS(bundles); i++)
        assert_false(takes("sort", bundles[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(nothing_is_unpacked_outside_or_with_special_bits),
        cmocka_unit_test(a_job_asks_only_about_the_system_and_mounts_only_beside_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
