/* Which files a name stands for, and their hashes.
 *
 * A name below the working folder brings its file or its whole folder, and its companions, NAME.*. One that
 * does not exist brings the folder that it would be made in. Links are followed, unless they lead into a
 * shared folder. */
#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/screen.h"
#include "dispatcher/submit/software.h"
#include "dispatcher/submit/submit.h"
#include "wire/files/hash.h"

#define MAX_LOOKS_HIDDEN 1000
/* A smaller file is sent in less time than it takes to ask the pool about its shared folders. */
#define UNSENT_MIN_BYTES (8 * MIB)
#define MAX_PENDING 4096
/* The most that an encoded Input takes, besides its path. */
#define INPUT_OVERHEAD_BYTES 88
/* A task's own list and its job's have to fit one message each. */
#define LIST_MAX_BYTES (WIRE_INPUT_LIST_MAX_BYTES / 2)

struct hashed {
    msg_Blob blob;                /* for a small file, only its size */
    const struct disp_pack *pack; /* of a small file */
    msg_Slice slice;
    int64_t mtime_unix_ns;
    char *source; /* as in Input, or NULL */
    bool is_link;
};

struct pending {
    msg_Input input; /* it owns its path */
    const struct disp_pack *pack;
};

void disp_shipment_init(struct disp_shipment *shipment, const char *folder, const msg_JobSpec *spec,
                        struct disp_sharing *sharing)
{
    struct bytes bundles = spec->bundles;

    *shipment = (struct disp_shipment){
        .folder = folder,
        .task_folder = bytes_to_text(spec->folder),
        .seed = spec->seed,
        .sharing = sharing,
        .outside = {g_hash_table_new(g_str_hash, g_str_equal),
                    g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                    g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)},
        .unsent = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .hides_rest = spec->hides_rest,
        .library_path = spec->library_path.size ? bytes_to_text(spec->library_path) : NULL,
        .bundled = g_ptr_array_new(),
        .listings = {g_hash_table_new(g_str_hash, g_str_equal)},
        .files = g_hash_table_new(g_str_hash, g_str_equal),
        .paths = g_hash_table_new(wire_hash_table_hash, wire_hash_table_equal),
        .of_job = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .of_scope = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .programs = g_hash_table_new(g_str_hash, g_str_equal),
        .libraries = g_hash_table_new(g_str_hash, g_str_equal),
        .pending = g_array_new(FALSE, FALSE, sizeof(struct pending)),
        .list = g_string_new(NULL),
    };
    disp_packer_init(&shipment->packer);
    for (msg_Bundle bundle; WIRE_LIST_NEXT(&bundles, Bundle, &bundle);)
        g_ptr_array_add(shipment->bundled, bytes_to_text(bundle.path));
}

void disp_shipment_enter(struct disp_shipment *shipment, uint32_t axis, uint64_t key)
{
    if (shipment->scope_bytes)
        g_hash_table_remove_all(shipment->of_scope);
    shipment->scope_bytes = shipment->outside.scope_weight = 0;
    shipment->axis = axis;
    shipment->key = key;
}

static void send_list(struct disp_shipment *shipment)
{
    if (shipment->list->len)
        wire_frame_add(shipment->frames, WIRE_MESSAGE(inputs, bytes_of(shipment->list)));
    g_string_truncate(shipment->list, 0);
}

static void list_pending(struct disp_shipment *shipment)
{
    disp_packer_seal(&shipment->packer);
    for (guint i = 0; i < shipment->pending->len; i++) {
        struct pending *pending = &g_array_index(shipment->pending, struct pending, i);
        if (pending->pack)
            pending->input.blob = pending->pack->blob;
        WIRE_LIST_ADD(shipment->list, Input, &pending->input);
        g_free((void *)pending->input.path.data);
        if (shipment->list->len >= WIRE_BATCH_BYTES)
            send_list(shipment);
    }
    g_array_set_size(shipment->pending, 0);
}

static void list_input(struct disp_shipment *shipment, msg_Input input, const struct disp_pack *pack)
{
    input.path.data = g_memdup2(input.path.data, input.path.size);
    g_array_append_vals(shipment->pending, &(struct pending){input, pack}, 1);
    if (!shipment->packer.open || shipment->pending->len >= MAX_PENDING)
        list_pending(shipment);
}

void disp_shipment_list(struct disp_shipment *shipment, const msg_Input *input)
{
    list_input(shipment, *input, NULL);
}

void disp_shipment_flush(struct disp_shipment *shipment)
{
    list_pending(shipment);
    send_list(shipment);
}

void disp_shipment_serve(const struct disp_shipment *shipment, struct wire_read *read, const msg_Want *want)
{
    if (!disp_packer_serve(&shipment->packer, read, want))
        wire_read_file(read, g_hash_table_lookup(shipment->paths, want->hash));
}

_Noreturn void disp_die_unreadable(const char *path, int error)
{
    disp_screen_clear();
    base_die(BASE_EXIT_USAGE, "cannot read %s, which the job names: %s.\nCheck its name and its permissions.",
             path, g_strerror(error));
}

static const struct hashed *hash_file(struct disp_shipment *shipment, const char *path,
                                      const struct stat *status)
{
    struct hashed *hashed = g_hash_table_lookup(shipment->files, path);

    if (hashed && hashed->blob.size == (uint64_t)status->st_size &&
        hashed->mtime_unix_ns == base_ns_of(status->st_mtim))
        return hashed;

    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool is_small = (size_t)status->st_size < DISP_PACKED_MAX_BYTES;
    char *key = g_strdup(path);
    hashed = g_new0(struct hashed, 1);
    hashed->mtime_unix_ns = base_ns_of(status->st_mtim);
    int error = fd < 0     ? -errno
                : is_small ? disp_packer_add(&shipment->packer, fd, &hashed->pack, &hashed->slice)
                           : wire_hash_file(fd, &hashed->blob);
    if (error < 0)
        disp_die_unreadable(path, -error);
    if (hashed->slice.size == DISP_PACKED_MAX_BYTES)
        base_die(BASE_EXIT_USAGE,
                 "%s changed while it was being read.\nRun the job again once it is at rest.", path);

    g_hash_table_insert(shipment->files, key, hashed);
    g_autofree char *real_path = hashed->blob.size >= UNSENT_MIN_BYTES ? realpath(path, NULL) : NULL;
    if (real_path && (hashed->source = disp_sharing_reach(shipment->sharing, real_path))) {
        g_hash_table_add(shipment->unsent, g_strdup(path));
        return hashed;
    }
    if (is_small)
        hashed->blob.size = hashed->slice.size;
    else
        g_hash_table_insert(shipment->paths, hashed->blob.hash, key);
    if (is_small && disp_packer_is_due(&shipment->packer, path))
        disp_packer_seal(&shipment->packer);
    shipment->n_files++;
    shipment->size_bytes += hashed->blob.size;
    return hashed;
}

bool disp_shipment_claim(struct disp_shipment *shipment, const char *path)
{
    if (g_hash_table_contains(shipment->of_job, path) ||
        !g_hash_table_add(shipment->axis == WIRE_AXIS_JOB ? shipment->of_job : shipment->of_scope,
                          g_strdup(path)))
        return false;
    shipment->scope_bytes += INPUT_OVERHEAD_BYTES + strlen(path);
    if (shipment->scope_bytes > LIST_MAX_BYTES && !shipment->inspect)
        base_die(BASE_EXIT_USAGE,
                 "one task would need more than about 150,000 files; %s is among them.\n"
                 "Name fewer, or pack them into an archive.",
                 path);
    return true;
}

static void add_entry(struct disp_shipment *shipment, const char *path, const struct stat *status)
{
    msg_Input input = {bytes_of_text(path),      status->st_mode,        base_ns_of(status->st_mtim),
                       S_ISREG(status->st_mode), .axis = shipment->axis, .key = shipment->key};

    if (disp_software_holds(shipment, path) || !(input.has_blob || S_ISDIR(status->st_mode)) ||
        !disp_shipment_claim(shipment, path))
        return;
    if (shipment->inspect) {
        if (input.has_blob)
            shipment->inspect(shipment, path, false);
        return;
    }
    if (!base_path_is_beneath(input.path))
        disp_die_unreadable(path, ENAMETOOLONG);

    const struct hashed *hashed = input.has_blob ? hash_file(shipment, path, status) : &(struct hashed){0};
    input.blob = hashed->blob;
    input.has_slice = hashed->pack != NULL;
    input.slice = hashed->slice;
    input.source = bytes_of_text(hashed->source ? hashed->source : "");
    list_input(shipment, input, hashed->pack);
}

/* Returns whether the link leads into a shared folder, and so stays a link. */
static bool add_link(struct disp_shipment *shipment, const char *path)
{
    const struct hashed *known = g_hash_table_lookup(shipment->files, path);

    if (shipment->inspect || disp_software_holds(shipment, path) || disp_software_lies_in(shipment, path))
        return false;
    if (!known) {
        struct hashed link = {.source = disp_sharing_follow(shipment->sharing, path), .is_link = true};
        if (!link.source)
            return false;
        known = g_memdup2(&link, sizeof link);
        g_hash_table_insert(shipment->files, g_strdup(path), (void *)known);
        g_hash_table_add(shipment->unsent, g_strdup(path));
    }
    if (known->is_link && disp_shipment_claim(shipment, path))
        list_input(shipment,
                   (msg_Input){bytes_of_text(path), S_IFLNK, .source = bytes_of_text(known->source),
                               .axis = shipment->axis, .key = shipment->key},
                   NULL);
    return known->is_link;
}

/* The same for any link on the way to `path`. */
static bool add_link_on(struct disp_shipment *shipment, const char *path)
{
    for (const char *end = path; *end && !shipment->inspect;) {
        end = strchrnul(end + 1, '/');
        g_autofree char *part = g_strndup(path, (size_t)(end - path));
        if (g_file_test(part, G_FILE_TEST_IS_SYMLINK) && add_link(shipment, part))
            return true;
    }
    return false;
}

static void mention_hidden(struct disp_shipment *shipment, const char *path, const char *remedy)
{
    if (shipment->told_hidden || g_hash_table_contains(shipment->of_job, path))
        return;
    shipment->told_hidden = true;
    disp_screen_log("%s stays at home, as all that starts with a dot does.\nIf tasks need it, add --in %s",
                    path, remedy);
}

/* Packs then do not depend on the order in which a file system lists its names. */
static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void add_tree(struct disp_shipment *shipment, const char *path, bool with_hidden)
{
    FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name);
    size_t skip = strcmp(path, ".") == 0 ? 2 : 0;

    for (FTSENT *entry; tree && (entry = fts_read(tree));) {
        if (shipment->inspect && entry->fts_info == FTS_D && entry->fts_pathlen > skip &&
            entry->fts_name[0] != '.')
            shipment->inspect(shipment, entry->fts_path + skip, false);
        if (entry->fts_level > 0 && entry->fts_name[0] == '.' && !with_hidden) {
            mention_hidden(shipment, entry->fts_path, path);
            fts_set(tree, entry, FTS_SKIP);
        } else if (entry->fts_info == FTS_SL && !add_link(shipment, entry->fts_path + skip))
            fts_set(tree, entry, FTS_FOLLOW);
        else if ((entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR) && !shipment->inspect)
            disp_die_unreadable(entry->fts_path, entry->fts_errno);
        else if ((entry->fts_info == FTS_F || entry->fts_info == FTS_D) && entry->fts_pathlen > skip)
            add_entry(shipment, entry->fts_path + skip, entry->fts_statp);
    }
    if (tree)
        fts_close(tree);
}

void disp_shipment_add_path(struct disp_shipment *shipment, const char *path, enum disp_naming naming)
{
    struct stat status;

    if (naming & DISP_ENCLOSING && g_hash_table_contains(shipment->of_job, path))
        return;
    if (stat(path, &status) < 0 || add_link_on(shipment, path))
        return;
    if (S_ISDIR(status.st_mode) && !(naming & DISP_ENCLOSING))
        add_tree(shipment, path, naming & DISP_ASKED);
    else if (S_ISDIR(status.st_mode) || !(naming & DISP_ENCLOSING))
        add_entry(shipment, path, &status);
}

static bool is_listed(const GPtrArray *names, guint index, const char *name)
{
    return index < names->len && strcmp(names->pdata[index], name) == 0;
}

/* Follows `path` through the folders that exist, and returns the last one's listing. *out_rest is what is
 * left. */
static const GPtrArray *descend(struct disp_shipment *shipment, char *path, char **out_rest)
{
    const GPtrArray *names = disp_listing(&shipment->listings, ""), *below = names;

    *out_rest = path;
    for (char *slash; below && (slash = strchr(*out_rest, '/'));) {
        *slash = '\0';
        below = is_listed(names, disp_listing_find(names, *out_rest), *out_rest)
                    ? disp_listing(&shipment->listings, path)
                    : NULL;
        *slash = '/';
        if (below) {
            names = below;
            *out_rest = slash + 1;
        }
    }
    return names;
}

static void add_beneath(struct disp_shipment *shipment, char *path, enum disp_naming naming)
{
    char *name;
    const GPtrArray *names = descend(shipment, path, &name);
    guint index = names ? disp_listing_find(names, name) : 0;
    bool found = false;

    for (const char *ending; (ending = disp_listing_next_ending(names, name, &index));) {
        if (!*ending || !(naming & (DISP_ENCLOSING | DISP_ALONE))) {
            g_autofree char *companion = g_strconcat(path, ending, NULL);
            disp_shipment_add_path(shipment, companion, naming);
            found = true;
        }
    }
    if (!found && naming & DISP_ASKED)
        disp_die_unreadable(path, ENOENT);
    if (!found && name != path) {
        name[-1] = '\0';
        disp_shipment_add_path(shipment, path, DISP_ENCLOSING);
    }
}

static void add_name(struct disp_shipment *shipment, const char *name, enum disp_naming naming)
{
    char path[PATH_MAX];

    if (!*name || g_strlcpy(path, name, sizeof path) >= sizeof path)
        return;
    if (disp_software_holds(shipment, name))
        return;
    if (shipment->inspect)
        shipment->inspect(shipment, name, true);
    disp_outside_mind_home(shipment, name);
    if (!base_path_is_beneath(bytes_of_text(name))) {
        g_autofree char *absolute = g_canonicalize_filename(name, shipment->folder),
                        *place = g_canonicalize_filename(name, shipment->task_folder);
        const char *within = base_path_within(shipment->folder, absolute);
        if (!within && !(within = base_path_within(shipment->task_folder, place))) {
            disp_outside_add(shipment, name, place, naming);
            return;
        }
        g_strlcpy(path, within, sizeof path);
    }

    if (!*path) {
        if (naming & DISP_ASKED)
            add_tree(shipment, ".", true);
        else if (strcmp(name, ".") == 0 && shipment->axis == WIRE_AXIS_JOB && !shipment->has_all)
            mention_hidden(shipment, "the working folder (.)", ".");
        shipment->has_all |= naming & DISP_ASKED;
    } else if (naming & DISP_ASKED || (path[0] != '.' && !strstr(path, "/."))) {
        add_beneath(shipment, path, naming);
    } else if (shipment->n_looks_hidden++ <= MAX_LOOKS_HIDDEN && access(path, F_OK) == 0) {
        mention_hidden(shipment, path, path);
    }
}

void disp_shipment_add(struct disp_shipment *shipment, const char *name, enum disp_naming naming)
{
    glob_t found = {0};

    if (naming & DISP_PATTERN && glob(name, GLOB_BRACE, NULL, &found) == 0) {
        for (size_t i = 0; i < found.gl_pathc; i++)
            add_name(shipment, found.gl_pathv[i], naming);
    } else {
        add_name(shipment, name, naming);
    }
    globfree(&found);
}
