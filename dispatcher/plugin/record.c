/* A plugin's job on the user's disk. Each round is written over one of three slots, as its hash and a
 * SavedRound. The last one written survives a kill, and the last one synced a power cut; so a short round
 * waits for no disk. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/plugin/plugin.h"
#include "wire/files/hash.h"

#define RECORDS_NAME "rounds.1"
#define STATUS_NAME "status"
#define SYNC_EVERY_S 10
#define KEPT_S (90 * 86400)

static const char *const slot_names[] = {"a", "b", "c"};

char *disp_record_folder(uint64_t recipe, int64_t submitted_unix_ns)
{
    g_autofree char *name = g_strdup_printf(RECORDS_NAME "/%016lx-%020ld", recipe, submitted_unix_ns);
    return base_path_state(name);
}

char *disp_record_find(uint64_t recipe)
{
    g_autofree char *records = base_path_state(RECORDS_NAME), *prefix = g_strdup_printf("%016lx-", recipe);
    g_autofree char *latest = NULL;
    g_autoptr(DIR) dir = base_dir_open(AT_FDCWD, records);

    for (const char *name; dir && (name = base_dir_next(dir));) {
        if (g_str_has_prefix(name, prefix) && g_strcmp0(name, latest) > 0) {
            g_free(latest);
            latest = g_strdup(name);
        }
    }
    return latest ? g_build_filename(records, latest, NULL) : NULL;
}

_Noreturn static void die_unwritable(const char *folder, int error)
{
    base_die(BASE_EXIT_USAGE,
             "cannot save the job's state in %s: %s.\nCheck the permissions, and the room there.", folder,
             g_strerror(error));
}

void disp_records_sweep(void)
{
    g_autofree char *records = base_path_state(RECORDS_NAME);
    g_autoptr(DIR) dir = base_dir_open(AT_FDCWD, records);
    struct stat status;

    for (const char *name; dir && (name = base_dir_next(dir));) {
        g_autofree char *slot = g_build_filename(name, slot_names[0], NULL),
                        *other = g_build_filename(name, slot_names[1], NULL);
        const char *parts[] = {name, slot, other};
        bool is_recent = false;
        for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
            is_recent |= fstatat(dirfd(dir), parts[i], &status, 0) == 0 &&
                         (double)status.st_mtime > base_unix_s() - KEPT_S;
        if (!is_recent)
            base_remove_tree(dirfd(dir), name);
    }
}

bool disp_record_open(struct disp_record *record, char *folder)
{
    *record = (struct disp_record){folder, base_lock_folder(folder), {-1, -1, -1}, -1, -1, base_mono_ns()};
    if (record->lock_fd < 0 && record->lock_fd != -EWOULDBLOCK)
        die_unwritable(folder, -record->lock_fd);
    return record->lock_fd >= 0;
}

static GString *read_slot(const struct disp_record *record, int slot, msg_SavedRound *out_round)
{
    g_autofree char *path = g_build_filename(record->folder, slot_names[slot], NULL), *content = NULL;
    uint8_t hash[WIRE_HASH_BYTES];
    struct bytes encoded;
    gsize size;

    if (!g_file_get_contents(path, &content, &size, NULL) || size < sizeof hash + sizeof(uint64_t))
        return NULL;

    uint64_t length;
    memcpy(&length, content + sizeof hash, sizeof length);
    encoded = bytes_after(bytes_at(content, size), sizeof hash + sizeof length);
    encoded.size = MIN(encoded.size, GUINT64_FROM_LE(length));
    wire_hash_bytes(encoded, hash);
    if (memcmp(hash, content, sizeof hash) != 0)
        return NULL;

    g_autoptr(GString) storage = bytes_copy(encoded);
    return WIRE_DECODE(bytes_of(storage), SavedRound, out_round) ? g_steal_pointer(&storage) : NULL;
}

bool disp_record_load(struct disp_record *record, msg_SavedRound *out_round)
{
    for (int slot = 0; slot < (int)G_N_ELEMENTS(slot_names); slot++) {
        msg_SavedRound round;
        g_autoptr(GString) storage = read_slot(record, slot, &round);
        if (!storage || (record->storage && round.serial < out_round->serial))
            continue;
        buffer_free(record->storage);
        record->storage = g_steal_pointer(&storage);
        record->last_slot = record->synced_slot = slot;
        *out_round = round;
    }
    return record->storage != NULL;
}

void disp_record_save(struct disp_record *record, msg_SavedRound *round)
{
    static GString *content;
    const size_t header_bytes = WIRE_HASH_BYTES + sizeof(uint64_t);
    bool syncs = base_seconds_since(record->synced_mono_ns) > SYNC_EVERY_S;
    int slot = 0;

    while (slot == record->last_slot || slot == record->synced_slot)
        slot++;
    content = g_string_set_size(content ? content : g_string_new(NULL), header_bytes);
    round->serial++;
    wire_encode(content, &msg_SavedRound_msg, round);
    wire_hash_bytes(bytes_after(bytes_of(content), header_bytes), (uint8_t *)content->str);
    memcpy(content->str + WIRE_HASH_BYTES, &(uint64_t){GUINT64_TO_LE(content->len - header_bytes)},
           sizeof(uint64_t));

    int *fd = &record->slot_fds[slot];
    if (*fd < 0) {
        g_autofree char *path = g_build_filename(record->folder, slot_names[slot], NULL);
        *fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    }
    int error = *fd < 0 || lseek(*fd, 0, SEEK_SET) < 0 ? -errno : base_write_all(*fd, bytes_of(content));
    if (error < 0 || (syncs && fsync(*fd) < 0))
        die_unwritable(record->folder, error < 0 ? -error : errno);
    record->last_slot = slot;
    if (syncs) {
        record->synced_slot = slot;
        record->synced_mono_ns = base_mono_ns();
    }
}

int disp_record_status(const struct disp_record *record)
{
    g_autofree char *path = g_build_filename(record->folder, STATUS_NAME, NULL);
    return (int)(int64_t)base_read_number(AT_FDCWD, path, "", UINT64_MAX);
}

void disp_record_set_status(const struct disp_record *record, int status)
{
    g_autofree char *path = g_build_filename(record->folder, STATUS_NAME, NULL),
                    *text = g_strdup_printf("%d\n", status);
    AUTO_CLOSE int folder_fd = open(record->folder, O_PATH | O_CLOEXEC);

    if (status < 0)
        unlink(path);
    else
        g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL);
    for (size_t slot = 0; status == BASE_EXIT_DONE && slot < G_N_ELEMENTS(slot_names); slot++)
        unlinkat(folder_fd, slot_names[slot], 0);
}
