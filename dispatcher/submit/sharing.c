#include "dispatcher/submit/sharing.h"

#include <sys/stat.h>

#include "base/paths.h"
#include "wire/format/software.h"

struct folder {
    char *path;
    char *real_path; /* here, or NULL if this machine lacks it */
    bool is_needed;
};

struct disp_sharing {
    const struct disp_client *pool;   /* NULL once there is no more to ask */
    const struct disp_client *census; /* the same, of its agents */
    GArray *folders;
    GString *needed;
    char *real_work;
    bool needs_sandbox, has_sandboxes, is_settled;
};

struct disp_sharing *disp_sharing_new(const struct disp_client *pool)
{
    struct disp_sharing sharing = {pool->embedded ? NULL : pool, pool,
                                   g_array_new(FALSE, FALSE, sizeof(struct folder)), g_string_new(NULL)};
    return g_memdup2(&sharing, sizeof sharing);
}

static void ask(struct disp_sharing *sharing)
{
    struct disp_client *client = disp_client_new_aside(g_steal_pointer(&sharing->pool));
    struct bytes paths =
        disp_client_ask(client, WIRE_MESSAGE(query, msg_QUERY_SITE), msg_Message_site_tag)->site.folders;

    for (struct bytes each; wire_list_next(&paths, &each);) {
        struct folder folder = {bytes_to_text(each)};
        folder.real_path = realpath(folder.path, NULL);
        g_array_append_val(sharing->folders, folder);
    }
}

/* The innermost, since the agents that have an outer one have that too. */
static struct folder *find_holder(struct disp_sharing *sharing, const char *path, bool is_real)
{
    struct folder *found = NULL;

    if (sharing->pool)
        ask(sharing);
    for (guint i = 0; i < sharing->folders->len; i++) {
        struct folder *folder = &g_array_index(sharing->folders, struct folder, i);
        const char *top = is_real ? folder->real_path : folder->path;
        if (top && base_path_within(top, path) && (folder->is_needed || !sharing->is_settled) &&
            (!found || strlen(folder->path) > strlen(found->path)))
            found = folder;
    }
    return found;
}

static bool is_open(const struct folder *folder, const char *path)
{
    g_autofree char *part = g_strdup(path);
    struct stat status;

    for (mode_t rights = S_IROTH; strlen(part) >= strlen(folder->path);
         *strrchr(part, '/') = '\0', rights = 0) {
        if (stat(part, &status) < 0)
            return false;
        rights |= S_ISDIR(status.st_mode) ? S_IXOTH : 0;
        if ((status.st_mode & rights) != rights)
            return false;
    }
    return true;
}

bool disp_sharing_use(struct disp_sharing *sharing, const char *path, bool must_be_open)
{
    struct folder *folder = find_holder(sharing, path, false);

    if (!folder || (must_be_open && !is_open(folder, path)))
        return false;
    if (!folder->is_needed)
        wire_list_add(sharing->needed, bytes_of_text(folder->path));
    folder->is_needed = true;
    return true;
}

char *disp_sharing_reach(struct disp_sharing *sharing, const char *real_path)
{
    const struct folder *folder = find_holder(sharing, real_path, true);
    g_autofree char *path =
        folder ? g_strconcat(folder->path, real_path + strlen(folder->real_path), NULL) : NULL;

    return path && disp_sharing_use(sharing, path, true) ? g_steal_pointer(&path) : NULL;
}

char *disp_sharing_follow(struct disp_sharing *sharing, const char *path)
{
    g_autofree char *real_path = realpath(path, NULL);

    if (!sharing->real_work)
        sharing->real_work = realpath(".", NULL);
    if (!real_path || !sharing->real_work || base_path_within(sharing->real_work, real_path) ||
        wire_path_is_system(real_path))
        return NULL;
    return disp_sharing_reach(sharing, real_path);
}

bool disp_sharing_has_sandboxes(struct disp_sharing *sharing)
{
    if (!sharing->census)
        return sharing->has_sandboxes;

    struct disp_client *client = disp_client_new_aside(g_steal_pointer(&sharing->census));
    struct bytes agents =
        disp_client_ask(client, WIRE_MESSAGE(query, msg_QUERY_OFFER), msg_Message_offer_tag)->offer.agents;
    for (msg_AgentOffer agent; WIRE_LIST_NEXT(&agents, AgentOffer, &agent);)
        sharing->has_sandboxes |= !agent.personal;
    return sharing->has_sandboxes;
}

void disp_sharing_need_sandbox(struct disp_sharing *sharing)
{
    sharing->needs_sandbox = true;
}

void disp_sharing_settle(struct disp_sharing *sharing, msg_JobSpec *spec)
{
    sharing->pool = NULL;
    sharing->is_settled = true;
    spec->site = (msg_Site){bytes_of(sharing->needed), sharing->needs_sandbox};
    spec->has_site = sharing->needed->len || sharing->needs_sandbox;
}
