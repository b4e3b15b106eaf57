/* Lists of Piece, which become files. Each target works in a folder, and must make nothing beside it. */
#include <fcntl.h>

#include "base/auto.h"
#include "base/files.h"
#include "dispatcher/deliver/deliver.h"
#include "tests/fuzz/fuzz.h"
#include "wire/files/bundle.h"

static const char *make_folder(void)
{
    g_mkdir_with_parents(fuzz_path("outer/inner"), 0700);
    return fuzz_path("outer/inner");
}

static void remove_folder(void)
{
    int error = base_remove_tree(AT_FDCWD, fuzz_path("outer/inner"));
    bool is_alone = rmdir(fuzz_path("outer")) == 0;

    assert(!error && is_alone);
}

static bool parse_bundle(struct bytes input)
{
    AUTO_CLOSE int from_fd = open(fuzz_file(input), O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int dir_fd = open(make_folder(), O_PATH | O_CLOEXEC);
    int error = wire_bundle_unpack(from_fd, dir_fd);

    remove_folder();
    return !error;
}

static bool finish(struct disp_landing *landing)
{
    bool has_landed = disp_joining_finish(landing) == 0 && landing->n_files > 0;

    base_close(&landing->fd);
    base_close(&landing->folder_fd);
    base_close(&landing->journal_fd);
    base_close(&landing->parent_fd);
    base_remove_tree(AT_FDCWD, landing->record);
    remove_folder();
    return has_landed;
}

/* Two tasks send the same, so that their files clash. */
static bool parse_output(struct bytes input)
{
    struct disp_landing landing;
    int error = 0;

    disp_landing_init(&landing, make_folder(), 1, 1);
    for (uint64_t task = 0; task < 2 && !error; task++) {
        struct bytes rest = input;
        for (msg_Piece piece; !error && WIRE_LIST_NEXT(&rest, Piece, &piece);)
            error = disp_landing_take(&landing, task, &piece);
        error = error ? error : disp_landing_take(&landing, task, NULL);
    }
    return finish(&landing) && !error;
}

static bool parse_appended(struct bytes input)
{
    struct disp_landing landing;

    disp_landing_init(&landing, make_folder(), 1, 1);
    g_autofree char *log = g_build_filename(landing.record, "appended.1", NULL);
    g_mkdir_with_parents(landing.record, 0700);
    fuzz_write(log, input);
    return finish(&landing);
}

/* The link leads out of the folder, and one changed bit puts the file behind it. */
static void make_tree(GString *out)
{
    const msg_Piece pieces[] = {
        {msg_PIECE_FOLDER, bytes_of_text("top"), 0755},
        {msg_PIECE_LINK, bytes_of_text("top/b"), .data = bytes_of_text("../..")},
        {msg_PIECE_FOLDER, bytes_of_text("top/c"), 0700},
        {msg_PIECE_FILE, bytes_of_text("top/c/d"), 0644, 1000000001, bytes_of_text("one")},
        {msg_PIECE_MORE, .data = bytes_of_text("two")},
        {msg_PIECE_FILE, bytes_of_text("log"), 0644, .data = bytes_of_text("line"), .appends = true},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(pieces); i++)
        WIRE_LIST_ADD(out, Piece, &pieces[i]);
}

static void make_appended(GString *out)
{
    for (uint64_t task = 0; task < 3; task++) {
        WIRE_LIST_ADD(out, Piece,
                      (&(msg_Piece){msg_PIECE_FILE, bytes_of_text("a/log"), 0644,
                                    .data = bytes_of_text("line"), .task = task % 2}));
        WIRE_LIST_ADD(out, Piece, &(msg_Piece){0});
    }
}

const struct fuzz_target fuzz_pieces[] = {
    {"bundle", parse_bundle, .make_seed = make_tree},
    {"output", parse_output, .make_seed = make_tree, .may_leak = true},
    {"appended", parse_appended, .make_seed = make_appended, .may_leak = true},
    {NULL},
};
