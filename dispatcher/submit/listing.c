/* Sorted folder listings, read once and read again only when the folder has changed. */
#include "base/files.h"
#include "base/text.h"
#include "dispatcher/submit/submit.h"

struct listing {
    GPtrArray *names; /* NULL if it is no folder */
    int64_t stamp;
    uint64_t round;
};

static void refresh(struct listing *listing, const char *path)
{
    g_autoptr(DIR) dir = opendir(path);

    if (dir && base_dir_is_unchanged(&listing->stamp, dirfd(dir)) && listing->names)
        return;
    g_clear_pointer(&listing->names, g_ptr_array_unref);
    if (!dir)
        return;

    listing->names = g_ptr_array_new_with_free_func(g_free);
    for (const char *name; (name = base_dir_next(dir));)
        g_ptr_array_add(listing->names, g_strdup(name));
    g_ptr_array_sort(listing->names, base_text_compare);
}

const GPtrArray *disp_listing(struct disp_listings *listings, const char *folder)
{
    struct listing *listing = g_hash_table_lookup(listings->folders, folder);

    if (!listing)
        g_hash_table_insert(listings->folders, g_strdup(folder), listing = g_new0(struct listing, 1));
    if (listing->round != listings->round)
        refresh(listing, *folder ? folder : ".");
    listing->round = listings->round;
    return listing->names;
}

guint disp_listing_find(const GPtrArray *names, const char *name)
{
    guint low = 0, high = names->len;

    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (strcmp(names->pdata[middle], name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const char *disp_listing_next_ending(const GPtrArray *names, const char *name, guint *index)
{
    size_t length = strlen(name);

    while (names && *index < names->len) {
        const char *each = names->pdata[(*index)++];
        if (strncmp(each, name, length) != 0 || (uint8_t)each[length] > '.')
            break;
        if (each[length] == '\0' || each[length] == '.')
            return each + length;
    }
    return NULL;
}
