#include "agentd/state.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "wire/files/hash.h"
#include "wire/format/ticket.h"
#include "wire/net/tls.h"

#define IDENTITY_PATH AGENT_WORKER_DIR "/" AGENT_IDENTITY_FILE
/* The last agent in a folder may still be on its way out. */
#define LOCK_TRIES 100
#define LOCK_PAUSE_US 10000

const char *agent_state_make_temporary(const char *parent)
{
    g_autofree char *absolute = g_canonicalize_filename(parent, NULL);
    g_autofree char *path = g_strconcat(absolute, "/fallow-agent.XXXXXX", NULL);

    if (g_mkdir_with_parents(absolute, 0700) < 0 || !g_mkdtemp(path))
        base_die(BASE_EXIT_USAGE, "cannot make a folder in %s: %s.\nChoose another place for the state.",
                 parent, g_strerror(errno));
    return g_intern_string(path);
}

void agent_state_enter(const char *path)
{
    int fd = base_lock_folder(path);

    for (int try = 0; fd == -EWOULDBLOCK && try < LOCK_TRIES; try++) {
        g_usleep(LOCK_PAUSE_US);
        fd = base_lock_folder(path);
    }
    if (fd == -EWOULDBLOCK)
        base_die(BASE_EXIT_USAGE, "another agent is using %s.\nGive each agent its own --state.", path);
    if (fd < 0 || chdir(path) < 0)
        base_die(BASE_EXIT_USAGE, "cannot use %s: %s.\nChoose another --state.", path,
                 g_strerror(fd < 0 ? -fd : errno));
}

static bool worker_folder_is(uid_t owner)
{
    struct stat status;
    return lstat(AGENT_WORKER_DIR, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == owner;
}

/* What tells this machine from a clone, where anything does: images often share a machine-id, and cheap
 * boards a UUID. The coordinator finds the rest when two are connected at once. Network addresses are left
 * out, since docks and privacy settings change them. */
static uint64_t machine_mark(void)
{
    static const char *const marks[] = {"/etc/machine-id", "/sys/class/dmi/id/product_uuid",
                                        "/sys/firmware/devicetree/base/serial-number"};
    g_autoptr(GString) all = g_string_new("fallow");
    uint8_t hash[WIRE_HASH_BYTES];
    uint64_t mark;

    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++) {
        g_autofree char *text = base_read_text(AT_FDCWD, marks[i]);
        g_string_append(all, text);
    }
    wire_hash_bytes(bytes_of(all), hash);
    memcpy(&mark, hash, sizeof mark);
    return mark;
}

void agent_state_split(struct agent_options *options)
{
    memcpy(options->original, options->identity.secret, WIRE_SECRET_BYTES);
    wire_random(options->identity.secret, WIRE_SECRET_BYTES);
    options->is_clone = options->is_unsaved = true;
    base_log("this machine is a clone of another agent's, and joins as an agent of its own.");
}

static void check_machine(struct agent_options *options, uint64_t stored_mark)
{
    options->identity.machine = machine_mark();
    options->is_unsaved |= options->identity.machine != stored_mark;
    if (!options->is_new && stored_mark && options->identity.machine != stored_mark)
        agent_state_split(options);
}

void agent_state_check_role(const msg_Ticket *token)
{
    if (token->role != msg_ROLE_AGENT)
        base_die(BASE_EXIT_USAGE,
                 "that token is for %s, and goes to `%s`.\n"
                 "An agent's comes from `fallow-coordinator invite agent`.",
                 token->role == msg_ROLE_POOL ? "another pool" : "a person", wire_ticket_taker(token));
}

static bool are_of_one_pool(const msg_Ticket *a, const msg_Ticket *b)
{
    return a->personal == b->personal && memcmp(a->pin, b->pin, sizeof a->pin) == 0;
}

bool agent_state_holds(const char *path, const msg_Ticket *token, bool or_will_join)
{
    g_autofree char *waiting = g_build_filename(path, AGENT_TOKEN_FILE, NULL), *why = NULL;
    g_autofree char *identity = g_build_filename(path, IDENTITY_PATH, NULL);
    bool waits = access(waiting, F_OK) == 0;
    msg_Ticket stored;

    if (wire_ticket_load(waits ? waiting : identity, &stored, &why) < 0 || !are_of_one_pool(&stored, token) ||
        strcmp(stored.address, token->address) != 0)
        return false;
    if (waits)
        return or_will_join && memcmp(stored.secret, token->secret, WIRE_SECRET_BYTES) == 0;
    return stored.machine == machine_mark();
}

static void take_token(struct agent_options *options, const msg_Ticket *token, bool has_joined)
{
    msg_Ticket stored = options->identity;

    agent_state_check_role(token);
    options->is_new = !has_joined || !are_of_one_pool(&stored, token);
    options->has_invitation = options->is_unsaved = true;
    options->identity = *token;
    memcpy(options->invitation, token->secret, WIRE_SECRET_BYTES);
    if (options->is_new)
        wire_random(options->identity.secret, WIRE_SECRET_BYTES);
    else
        memcpy(options->identity.secret, stored.secret, WIRE_SECRET_BYTES);
}

void agent_state_identify(struct agent_options *options)
{
    options->is_enrolling = access(AGENT_TOKEN_FILE, F_OK) == 0;

    const char *token = options->is_enrolling ? "@" AGENT_TOKEN_FILE : options->token;
    g_autofree char *stored_why = NULL, *why = NULL;
    int stored_error = wire_ticket_load(IDENTITY_PATH, &options->identity, &stored_why);
    /* A shared agent's worker can write that file, and must not gain root's rights by it. */
    bool has_joined = stored_error == 0 && (!options->identity.personal || worker_folder_is(geteuid()));
    uint64_t stored_mark = options->identity.machine;
    msg_Ticket ticket;

    if (token && wire_ticket_from_argument(token, &ticket, &why) == 0)
        take_token(options, &ticket, has_joined);
    else if (token && !(has_joined && (token[0] == '@' || token[0] == '-')))
        base_die(BASE_EXIT_USAGE, "%s", why);
    else if (!has_joined && stored_error != 0 && stored_error != -ENOENT)
        base_die(BASE_EXIT_USAGE, "%s", stored_why);
    else if (!has_joined)
        base_die(BASE_EXIT_USAGE,
                 "this agent has not joined a pool.\n"
                 "Give it --join TOKEN, from `fallow-coordinator invite agent`; for the service, "
                 "run `fallow-agentd enrol TOKEN`.");

    options->address = options->identity.address;
    options->trust = options->identity.personal ? AGENT_PERSONAL : AGENT_SHARED;
    if (options->trust == AGENT_SHARED && geteuid() != 0)
        base_die(
            BASE_EXIT_USAGE,
            "an agent that takes everyone's jobs needs root, to build their sandboxes.\nRun it with sudo, or "
            "get a token for your own jobs alone: `fallow-coordinator invite agent --for USER`.");
    /* A personal agent's folder may well move from host to host with its user. */
    if (options->trust == AGENT_SHARED)
        check_machine(options, stored_mark);
}

void agent_state_prepare(const struct agent_options *options)
{
    uid_t owner = options->trust == AGENT_SHARED ? AGENT_WORKER_UID : geteuid();
    int error = base_remove_tree(AT_FDCWD, AGENT_CELLS_DIR);

    /* The folder of an agent with another trust holds another credential, and only a cache besides. */
    if (!error && !worker_folder_is(owner))
        error = base_remove_tree(AT_FDCWD, AGENT_WORKER_DIR);
    if (!error &&
        (g_mkdir_with_parents(AGENT_CELLS_DIR, 0700) < 0 || g_mkdir_with_parents(AGENT_ROOT_DIR, 0700) < 0 ||
         g_mkdir_with_parents(AGENT_WORKER_DIR, 0700) < 0 || lchown(AGENT_WORKER_DIR, owner, (gid_t)-1) < 0))
        error = -errno;
    if (error < 0)
        base_die(BASE_EXIT_USAGE, "cannot prepare the state folder: %s.\nChoose a --state on a local disk.",
                 g_strerror(-error));
}
