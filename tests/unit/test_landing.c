/* Outputs as a dishonest desktop could send them. The working folder is work/, and the user's state home/. */
#include <sys/stat.h>

#include "dispatcher/deliver/deliver.h"
#include "tests/unit/suite.h"

static struct disp_landing landings[16];
static size_t n_landings;

static struct disp_landing *new_landing(const char *top)
{
    g_autofree char *work = g_build_filename(top, "work", NULL);

    g_setenv("FALLOW_HOME", "home", TRUE);
    mkdir("work", 0700);
    disp_landing_init(&landings[n_landings], work, 1, 1);
    return &landings[n_landings++];
}

static void land(struct disp_landing *landing, uint64_t task, msg_PieceKind kind, const char *path,
                 const char *data)
{
    msg_Piece piece = {kind, bytes_of_text(path), 04755, .data = bytes_of_text(data)};

    assert_int_equal(disp_landing_take(landing, task, &piece), 0);
    assert_int_equal(disp_landing_take(landing, task, NULL), 0);
}

static void paths_that_leave_the_folder_are_dropped(void **state)
{
    struct disp_landing *landing = new_landing(*state);
    g_autofree char *absolute = g_build_filename(*state, "escaped", NULL);

    land(landing, 0, msg_PIECE_FILE, "../escaped", "x");
    land(landing, 0, msg_PIECE_FOLDER, "a/../../escaped", "");
    land(landing, 0, msg_PIECE_FILE, absolute, "x");
    assert_absent("escaped");
    assert_int_equal(landing->n_troubles, 3);
}

static void links_cannot_climb_out_or_be_written_through(void **state)
{
    struct disp_landing *landing = new_landing(*state);

    land(landing, 0, msg_PIECE_LINK, "a/b/up", "../../a");
    land(landing, 0, msg_PIECE_LINK, "a/b/chain", "up/../..");
    land(landing, 0, msg_PIECE_LINK, "a/out", "../../x");
    assert_true(g_file_test("work/a/b/up", G_FILE_TEST_IS_SYMLINK));
    assert_absent("work/a/b/chain");
    assert_absent("work/a/out");

    write_file("target", "safe");
    assert_int_equal(symlink("../target", "work/link"), 0);
    land(landing, 0, msg_PIECE_FILE, "link", "x");
    land(landing, 0, msg_PIECE_FILE, "a/b/up/file", "x");
    assert_file_holds("target", "safe");
    assert_absent("work/a/file");
}

static void no_file_comes_back_setuid(void **state)
{
    struct stat status;

    land(new_landing(*state), 0, msg_PIECE_FILE, "program", "x");
    assert_int_equal(stat("work/program", &status), 0);
    assert_int_equal(status.st_mode & 07777, 0755);
}

static void a_repeated_delivery_is_harmless_and_a_clash_is_seen_across_waits(void **state)
{
    struct disp_landing *first = new_landing(*state);

    write_file("work/out", "before");
    land(first, 0, msg_PIECE_FILE, "out", "one");

    struct disp_landing *second = new_landing(*state);
    land(second, 0, msg_PIECE_FILE, "out", "one");
    assert_true(second->n_replaced == 0 && second->n_troubles == 0);
    land(second, 1, msg_PIECE_FILE, "out", "two");
    assert_file_holds("work/out", "one");
    assert_file_holds("work/out.task-2", "two");
    assert_file_holds("home/jobs/0000000000000001/1/replaced/out", "before");
}

static void a_file_never_takes_a_folders_place(void **state)
{
    struct disp_landing *landing = new_landing(*state);

    assert_int_equal(mkdir("work/data", 0700), 0);
    land(landing, 0, msg_PIECE_FILE, "data", "x");
    assert_true(g_file_test("work/data", G_FILE_TEST_IS_DIR));
    assert_file_holds("home/jobs/0000000000000001/1/diverted/data.task-1", "x");
}

static void append(struct disp_landing *landing, uint64_t task, const char *data, bool ends)
{
    msg_Piece piece = {msg_PIECE_FILE, bytes_of_text("log"), 0644, .data = bytes_of_text(data),
                       .appends = true};

    assert_int_equal(disp_landing_take(landing, task, &piece), 0);
    assert_int_equal(ends ? disp_landing_take(landing, task, NULL) : 0, 0);
}

static void appends_are_joined_once_whatever_crashes(void **state)
{
    struct disp_landing *first = new_landing(*state);

    write_file("work/log", "old ");
    append(first, 2, "c", true);
    append(first, 0, "a", true);
    append(first, 1, "torn", false);

    struct disp_landing *second = new_landing(*state);
    append(second, 0, "a", true);
    append(second, 1, "b", true);
    assert_int_equal(link("home/jobs/0000000000000001/1/appended.1", "log"), 0);
    assert_int_equal(disp_joining_finish(second), 0);
    assert_file_holds("work/log", "old abc");

    /* As after a crash just before the log's removal. */
    assert_int_equal(link("log", "home/jobs/0000000000000001/1/joined.1"), 0);
    assert_int_equal(disp_joining_finish(new_landing(*state)), 0);
    assert_file_holds("work/log", "old abc");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(paths_that_leave_the_folder_are_dropped),
        TEST_IN_FOLDER(links_cannot_climb_out_or_be_written_through),
        TEST_IN_FOLDER(appends_are_joined_once_whatever_crashes),
        TEST_IN_FOLDER(no_file_comes_back_setuid),
        TEST_IN_FOLDER(a_repeated_delivery_is_harmless_and_a_clash_is_seen_across_waits),
        TEST_IN_FOLDER(a_file_never_takes_a_folders_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
