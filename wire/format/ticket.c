#include "wire/format/ticket.h"

#include <fcntl.h>

#include "base/auto.h"
#include "base/files.h"
#include "base/log.h"

#define PREFIX "fallow1."
#define CHECK_BYTES 4
#define TEXT_MAX_BYTES 4096

/* Tells a mangled token from a refused one. It is no protection: the secret and the pin are. */
static void append_check(GString *body)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    uint8_t digest[WIRE_HASH_BYTES];
    gsize size = sizeof digest;

    g_checksum_update(checksum, (const guchar *)body->str, (gssize)body->len);
    g_checksum_get_digest(checksum, digest, &size);
    bytes_append(body, bytes_at(digest, CHECK_BYTES));
}

static char *spell(struct bytes encoded)
{
    g_autoptr(GString) body = bytes_copy(encoded);
    append_check(body);

    g_autofree char *base64 = g_base64_encode((const guchar *)body->str, body->len);
    g_strdelimit(g_strdelimit(base64, "+", '-'), "/", '_');
    base64[strcspn(base64, "=")] = '\0';
    return g_strconcat(PREFIX, base64, NULL);
}

char *wire_ticket_format(const msg_Ticket *ticket)
{
    g_autoptr(GString) encoded = g_string_new(NULL);
    wire_encode(encoded, &msg_Ticket_msg, ticket);
    return spell(bytes_of(encoded));
}

int wire_ticket_parse(const char *text, msg_Ticket *out_ticket, char **out_why)
{
    g_autoptr(GString) word = g_string_new(NULL);
    for (const char *next = text; *next; next++)
        if (g_ascii_isgraph(*next))
            g_string_append_c(word, *next);

    if (!g_str_has_prefix(word->str, PREFIX))
        return base_fail(out_why, -EINVAL,
                         "that is not a token: a token starts with \"" PREFIX "\".\n"
                         "The pool's admin makes one with `fallow-coordinator invite`.");

    g_autofree char *base64 = g_strconcat(word->str + strlen(PREFIX), &"==="[(word->len + 3) % 4], NULL);
    gsize size;
    g_autofree guchar *body = g_base64_decode(g_strdelimit(g_strdelimit(base64, "-", '+'), "_", '/'), &size);
    struct bytes encoded = bytes_at(body, size > CHECK_BYTES ? size - CHECK_BYTES : 0);
    g_autofree char *respelled = spell(encoded);
    msg_Ticket ticket;

    if (strcmp(respelled, word->str) != 0 || !WIRE_DECODE(encoded, Ticket, &ticket))
        return base_fail(out_why, -EINVAL,
                         "the token is damaged or incomplete.\nCopy all of it again, or ask for a new one.");
    *out_ticket = ticket;
    return 0;
}

static int read_ticket(int fd, const char *name, msg_Ticket *out_ticket, char **out_why)
{
    char text[TEXT_MAX_BYTES + 1] = "";
    ssize_t size = fd < 0 ? -errno : base_read_all(fd, text, TEXT_MAX_BYTES);
    g_autofree char *why = NULL;

    if (size < 0)
        return base_fail(out_why, (int)size, "cannot read %s: %s.\nCheck the name and its permissions.", name,
                         g_strerror((int)-size));
    int error = wire_ticket_parse(text, out_ticket, &why);
    return error < 0 ? base_fail(out_why, error, "%s: %s", name, why) : 0;
}

int wire_ticket_load(const char *path, msg_Ticket *out_ticket, char **out_why)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return read_ticket(fd, path, out_ticket, out_why);
}

int wire_ticket_from_argument(const char *argument, msg_Ticket *out_ticket, char **out_why)
{
    if (strcmp(argument, "-") == 0)
        return read_ticket(STDIN_FILENO, "standard input", out_ticket, out_why);
    if (argument[0] == '@')
        return wire_ticket_load(argument + 1, out_ticket, out_why);
    if (access(argument, F_OK) == 0)
        return base_fail(out_why, -EINVAL,
                         "%s is a file, not a token.\nTo read the token from it, write @%s.", argument,
                         argument);
    return wire_ticket_parse(argument, out_ticket, out_why);
}

int wire_ticket_save(const char *path, const msg_Ticket *ticket, char **out_why)
{
    g_autofree char *word = wire_ticket_format(ticket);
    g_autofree char *line = g_strconcat(word, "\n", NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    int error =
        g_mkdir_with_parents(folder, 0700) < 0 ? -errno : base_save_private(path, bytes_of_text(line));

    if (error < 0)
        return base_fail(out_why, error,
                         "cannot write %s: %s.\nCheck its folder's permissions and free space.", path,
                         g_strerror(-error));
    return 0;
}

const char *wire_role_name(msg_Role role)
{
    static const char *const names[] = {"unknown", "agent", "user", "admin", "pool"};
    return names[(size_t)role < G_N_ELEMENTS(names) ? role : 0];
}

const char *wire_ticket_taker(const msg_Ticket *ticket)
{
    if (ticket->role == msg_ROLE_POOL)
        return "fallow-coordinator lend NAME CORES";
    if (ticket->role != msg_ROLE_AGENT)
        return "fallow login";
    return ticket->personal ? "fallow-agentd --join" : "sudo fallow-agentd enrol";
}
