/* The user's stock of hashes and bundles. A note, named by the hash of a path, says what that path gave when
 * it had certain stamps; a bundle is named by its own hash. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/screen.h"
#include "dispatcher/submit/software.h"
#include "wire/files/hash.h"

#define STOCK_DIR "software.1"
#define UNUSED_LIFE_S (7 * 86400)

struct note {
    struct wire_stamps stamps;
    msg_Blob blob;
};

static char *path_in_stock(const uint8_t hash[WIRE_HASH_BYTES])
{
    g_autofree char *name = g_build_filename(STOCK_DIR, wire_hex_of(hash).text, NULL);
    return base_path_state(name);
}

static char *note_path_of(const char *path, bool is_data)
{
    g_autofree char *key = g_strconcat(g_get_host_name(), is_data ? ":data:" : ":", path, NULL);
    uint8_t hash[WIRE_HASH_BYTES];

    wire_hash_bytes(bytes_of_text(key), hash);
    return path_in_stock(hash);
}

/* Stamps `path` afresh, and returns whether the note's blob still stands for it. */
static bool recall(const char *path, const struct wire_bundle_data *data, struct note *out_note)
{
    g_autofree char *note_path = note_path_of(path, data), *why = NULL;
    AUTO_CLOSE int fd = open(note_path, O_RDONLY | O_CLOEXEC);
    struct note old;

    if (fd < 0 || read(fd, &old, sizeof old) != sizeof old)
        old = (struct note){0};
    *out_note = old;
    if (wire_bundle_stamp(path, data, &out_note->stamps, &why) < 0)
        base_die(BASE_EXIT_USAGE, "cannot read %s, which tasks need: %s.\nCheck it and its permissions.",
                 path, why);
    return memcmp(&old.stamps, &out_note->stamps, sizeof old.stamps) == 0;
}

/* A note that is lost costs only time. */
static void remember(const char *path, bool is_data, const struct note *note)
{
    g_autofree char *note_path = note_path_of(path, is_data), *stock = base_path_state(STOCK_DIR);

    g_mkdir_with_parents(stock, 0700);
    g_file_set_contents_full(note_path, (const char *)note, sizeof *note, G_FILE_SET_CONTENTS_CONSISTENT,
                             0600, NULL);
}

msg_Blob disp_stock_hash(const char *real_path)
{
    struct note note;

    if (recall(real_path, NULL, &note))
        return note.blob;

    AUTO_CLOSE int fd = open(real_path, O_RDONLY | O_CLOEXEC);
    int error = fd < 0 ? -errno : wire_hash_file(fd, &note.blob);
    if (error < 0)
        base_die(BASE_EXIT_USAGE,
                 "cannot read %s, to look for the same on the pool: %s.\nAdd --any-version to do without.",
                 real_path, g_strerror(-error));
    remember(real_path, false, &note);
    return note.blob;
}

static void drop_unused(const char *stock)
{
    static bool is_done;
    g_autoptr(DIR) dir = is_done ? NULL : base_dir_open(AT_FDCWD, stock);
    struct stat status;

    is_done = true;
    for (const char *name; dir && (name = base_dir_next(dir));)
        if (fstatat(dirfd(dir), name, &status, 0) == 0 &&
            base_unix_s() - (double)status.st_mtime > UNUSED_LIFE_S)
            unlinkat(dirfd(dir), name, 0);
}

static int write_bundle(const char *path, const struct wire_bundle_data *data, int fd, msg_Blob *out_blob,
                        char **out_why)
{
    int error = wire_bundle_pack(path, data, fd, out_why);

    if (error < 0)
        return error;
    return fsync(fd) < 0 || lseek(fd, 0, SEEK_SET) < 0 ? -errno : wire_hash_file(fd, out_blob);
}

static char *pack(const char *path, const struct wire_bundle_data *data, msg_Blob *out_blob)
{
    g_autofree char *stock = base_path_state(STOCK_DIR), *draft = g_build_filename(stock, "XXXXXX", NULL),
                    *why = NULL;

    g_mkdir_with_parents(stock, 0700);
    drop_unused(stock);
    AUTO_CLOSE int fd = g_mkstemp_full(draft, O_RDWR | O_CLOEXEC, 0600);
    int error = fd < 0 ? -errno : write_bundle(path, data, fd, out_blob, &why);
    char *packed = path_in_stock(out_blob->hash);

    if (error < 0 || (error = rename(draft, packed) < 0 ? -errno : 0)) {
        unlink(draft);
        base_die(BASE_EXIT_USAGE, "cannot pack %s into %s: %s.\nCheck the permissions, and the room there.",
                 path, stock, why ? why : g_strerror(-error));
    }
    return packed;
}

char *disp_stock_pack(const char *path, const struct wire_bundle_data *data, msg_Bundle *bundle)
{
    struct note note;
    bool is_current = recall(path, data, &note);
    char *packed = path_in_stock(note.blob.hash);

    if (!is_current || utimensat(AT_FDCWD, packed, NULL, 0) < 0) {
        g_autofree char *earlier = packed;
        if (bundle->is_folder)
            disp_screen_log("packing %s%s; later jobs reuse it until it changes.",
                            data ? "" : "the environment ", path);
        packed = pack(path, data, &note.blob);
        /* Smaller ones are left to age: two paths may share a bundle. */
        if (bundle->is_folder && strcmp(earlier, packed) != 0)
            unlink(earlier);
        remember(path, data, &note);
    }
    bundle->has_blob = true;
    bundle->blob = note.blob;
    memcpy(bundle->likeness, note.stamps.likeness, WIRE_HASH_BYTES);
    return packed;
}
