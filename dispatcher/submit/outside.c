/* Names that lead out of the working folder. What lies in a shared folder is left there. What --in asks for
 * goes as a bundle for each file or folder, which a cell shows at its own path. The rest is refused, or
 * if tasks may well do without it, mentioned.
 *
 * A name is read from here as the kernel does, but its *place* is where it leads in a cell, which has no
 * links. */
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "dispatcher/screen.h"
#include "dispatcher/submit/software.h"
#include "wire/format/software.h"

#define MAX_MENTIONS 8
/* A cell's order has room for so many paths, and so many bytes of them: a short path takes a whole share. */
#define SHARE_BYTES (WIRE_SOFTWARE_MAX_BYTES / WIRE_MAX_BUNDLES)
#define PLAIN_LETTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+./"

/* ---- Telling */

static char *spell(const char *word)
{
    g_autofree char *text = base_text_printable(bytes_of_text(word));
    return text[strspn(text, PLAIN_LETTERS)] ? g_shell_quote(text) : g_steal_pointer(&text);
}

/* Once for each word of the command. */
static void mention(struct disp_shipment *shipment, const char *name, const char *rest)
{
    GHashTable *told = shipment->outside.told;
    g_autofree char *spelled = spell(name);

    if (!shipment->inspect && g_hash_table_size(told) < MAX_MENTIONS &&
        g_hash_table_add(told, g_strdup(shipment->wording ? shipment->wording : name)))
        disp_screen_log("%s %s", spelled, rest);
}

/* A task that finds nothing there could take that for an answer, and succeed with another result. */
static void object(struct disp_shipment *shipment, const char *name, const char *rest, bool is_grave)
{
    if (shipment->inspect || shipment->hides_rest)
        return;
    if (is_grave) {
        disp_screen_clear();
        base_die(BASE_EXIT_USAGE, "%s %s\nIf they do not, add --hide-rest.", spell(name), rest);
    }
    mention(shipment, name, rest);
}

static bool is_sent(const struct disp_shipment *shipment, const char *place)
{
    g_autofree char *part = g_strdup(place);

    while (*part && !g_hash_table_contains(shipment->outside.blobs, part))
        *strrchr(part, '/') = '\0';
    return *part;
}

static bool is_sent_in_part(const struct disp_shipment *shipment, const char *folder)
{
    for (guint i = 0; i < shipment->bundled->len; i++)
        if (base_path_within(folder, shipment->bundled->pdata[i]))
            return true;
    return g_hash_table_contains(shipment->outside.holders, folder);
}

static bool would_be_missed(struct disp_shipment *shipment, const char *name, const char *place)
{
    /* The /opt/ of sed or awk is a pattern; and of a folder that --in sends parts of, the user has chosen. */
    bool may_matter = g_file_test(place, G_FILE_TEST_IS_DIR)
                          ? strrchr(place, '/') != place && !is_sent_in_part(shipment, place)
                          : g_file_test(place, G_FILE_TEST_IS_REGULAR);

    return may_matter && (name[0] != '/' || disp_sharing_has_sandboxes(shipment->sharing));
}

static void mind_unsent(struct disp_shipment *shipment, const char *name, const char *place)
{
    if (shipment->inspect || is_sent(shipment, place))
        return;

    bool has_kin = shipment->wording && strcmp(shipment->wording, name) != 0;
    g_autofree char *one = spell(name), *all = spell(has_kin ? shipment->wording : "");
    g_autofree char *rest = g_strdup_printf(
        "is outside the working folder, so it is not sent.\nIf tasks need it, add --in %s%s%s", one,
        has_kin ? "; or, for all like it, --in " : "", has_kin ? all : "");

    object(shipment, name, rest, would_be_missed(shipment, name, place));
}

void disp_outside_mind_home(struct disp_shipment *shipment, const char *name)
{
    if (!g_str_has_prefix(name, "~/") && !g_str_has_prefix(name, "$HOME/"))
        return;

    g_autofree char *path = g_strconcat(g_get_home_dir(), strchr(name, '/'), NULL), *spelled = spell(path);
    g_autofree char *rest = g_strdup_printf("is not there for tasks, whose HOME is their own.\nIf they need "
                                            "it, write its full path, and add --in %s",
                                            spelled);
    if (access(path, F_OK) == 0)
        object(shipment, name, rest, g_file_test(path, G_FILE_TEST_IS_REGULAR));
}

_Noreturn static void refuse(const char *name, const char *why)
{
    disp_screen_clear();
    base_die(BASE_EXIT_USAGE, "cannot send %s to tasks: %s", spell(name), why);
}

/* ---- Bundles */

static size_t weight_of(const char *place)
{
    return MAX(strlen(place) + 1, SHARE_BYTES);
}

/* A task has the job's software, and one scope of each axis. */
static void weigh(struct disp_shipment *shipment, const char *name, const char *place)
{
    struct disp_outside *outside = &shipment->outside;
    size_t *most = &outside->most_weight[shipment->axis], total = 0;

    outside->scope_weight += weight_of(place);
    if (outside->scope_weight <= *most)
        return;
    *most = outside->scope_weight;
    for (size_t axis = 0; axis <= WIRE_AXIS_TASK; axis++)
        total += outside->most_weight[axis];
    for (guint i = 0; i < shipment->bundled->len; i++)
        total += weight_of(shipment->bundled->pdata[i]);
    if (total > WIRE_SOFTWARE_MAX_BYTES)
        refuse(
            name,
            "one task can have about " G_STRINGIFY(
                WIRE_MAX_BUNDLES) " files and folders from outside the working folder, with its software.\n"
                                  "Name a whole folder, which counts as one; or give each task its own, with "
                                  "--in {}.");
}

static char *divert(void *sharing, const char *path)
{
    return disp_sharing_follow(sharing, path);
}

static const msg_Blob *pack(struct disp_shipment *shipment, const char *real_path, const char *place)
{
    const msg_Blob *known = g_hash_table_lookup(shipment->outside.blobs, place);
    if (known)
        return known;

    msg_Bundle bundle = {.is_folder = g_file_test(real_path, G_FILE_TEST_IS_DIR)};
    disp_software_pack(shipment, real_path, &(struct wire_bundle_data){divert, shipment->sharing}, &bundle);
    msg_Blob *blob = g_memdup2(&bundle.blob, sizeof *blob);
    g_hash_table_insert(shipment->outside.blobs, g_strdup(place), blob);

    g_autofree char *above = g_strdup(place);
    for (char *slash; (slash = strrchr(above, '/')) > above;) {
        *slash = '\0';
        g_hash_table_add(shipment->outside.holders, g_strdup(above));
    }
    return blob;
}

static void add_bundle(struct disp_shipment *shipment, const char *path, const char *place)
{
    g_autofree char *real_path = realpath(path, NULL);

    if (!real_path)
        refuse(path, "it leads nowhere.\nCheck the link.");
    if (!g_file_test(real_path, G_FILE_TEST_IS_REGULAR | G_FILE_TEST_IS_DIR))
        refuse(path, "it is neither a file nor a folder.\nSave its content in a file.");
    if (!disp_shipment_claim(shipment, place))
        return;
    weigh(shipment, path, place);
    disp_sharing_need_sandbox(shipment->sharing);
    disp_shipment_list(shipment, &(msg_Input){bytes_of_text(place), .has_blob = true,
                                              .blob = *pack(shipment, real_path, place),
                                              .axis = shipment->axis, .key = shipment->key});
}

/* ---- Names */

static void take_shared(struct disp_shipment *shipment, const char *path, const char *place)
{
    g_autofree char *real_path = realpath(place, NULL);
    g_autofree char *reached = real_path ? disp_sharing_reach(shipment->sharing, real_path) : NULL;

    if (real_path && !reached && !wire_path_is_system(real_path))
        mention(shipment, path,
                "is in a shared folder, so it is not sent; but it is closed to other users, as tasks are, or "
                "leads out of that folder.\n"
                "Open it with chmod, or copy it into the working folder.");
}

/* Returns whether anything is there. */
static bool take(struct disp_shipment *shipment, const char *name, const char *path, const char *place,
                 bool is_shared, bool is_asked)
{
    if (access(path, F_OK) < 0)
        return false;

    g_autofree char *target = is_shared || is_asked ? NULL : disp_sharing_follow(shipment->sharing, path);
    if (disp_software_holds(shipment, place))
        return true;
    if (!is_shared && !is_asked && !target)
        mind_unsent(shipment, name, place);
    else if (shipment->inspect)
        disp_shipment_add_path(shipment, path, DISP_ASKED);
    else if (is_shared)
        take_shared(shipment, path, place);
    else
        add_bundle(shipment, path, place);
    return true;
}

static bool take_with_companions(struct disp_shipment *shipment, const char *name, const char *place,
                                 bool is_shared, bool is_asked)
{
    const char *own = strrchr(place, '/') + 1;
    g_autofree char *folder = g_path_get_dirname(name);
    const GPtrArray *names = g_str_has_suffix(name, own) ? disp_listing(&shipment->listings, folder) : NULL;
    bool found = take(shipment, name, name, place, is_shared, is_asked);
    guint index = names ? disp_listing_find(names, own) : 0;

    for (const char *ending; (ending = disp_listing_next_ending(names, own, &index));) {
        g_autofree char *path = g_strconcat(name, ending, NULL),
                        *its_place = g_strconcat(place, ending, NULL);
        if (*ending && !base_path_within(its_place, shipment->task_folder))
            found |= take(shipment, name, path, its_place, is_shared, is_asked);
    }
    return found;
}

void disp_outside_add(struct disp_shipment *shipment, const char *name, const char *place,
                      enum disp_naming naming)
{
    bool is_asked = naming & DISP_ASKED, takes_bundle = wire_path_takes_bundle(place);
    bool holds_work = base_path_within(place, shipment->task_folder);

    if (!is_asked && base_path_within("/etc", place) && g_file_test(place, G_FILE_TEST_IS_REGULAR))
        mention(shipment, name,
                "is not sent: tasks see little of /etc, and that is each machine's own.\nIf they need yours, "
                "link to it from the working folder.");
    /* "//host/page" is the rest of a URL. */
    if (!is_asked && (!takes_bundle || g_str_has_prefix(name, "//")))
        return;

    bool is_shared = disp_sharing_use(shipment->sharing, place, false);
    /* Without one, tasks do not start at the working folder's own path. */
    if (is_shared && name[0] != '/')
        disp_sharing_need_sandbox(shipment->sharing);
    if (naming & DISP_ENCLOSING ||
        (!is_shared && (holds_work || !takes_bundle) && (!is_asked || shipment->inspect)))
        return;
    if (!is_shared && holds_work)
        refuse(name, "it holds the working folder.\nName the files and folders in it that tasks need.");
    if (!is_shared && !takes_bundle)
        refuse(name, "they see each machine's own files there.\nCopy it or link to it from the working "
                     "folder, and name that.");
    /* This machine need not have a shared folder. */
    if (!take_with_companions(shipment, name, place, is_shared, is_asked) && is_asked && !is_shared &&
        !shipment->inspect)
        disp_die_unreadable(name, ENOENT);
}
