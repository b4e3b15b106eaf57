/* Tokens and stored credentials: a Ticket, spelled as one word that survives copying and pasting. */
#pragma once

#include "wire/format/message.h"

/* A new string: "fallow1." and the Ticket with a checksum, in URL-safe base64. */
char *wire_ticket_format(const msg_Ticket *ticket);

/* Ignores white space anywhere. -EINVAL if `text` is not a whole ticket. */
int wire_ticket_parse(const char *text, msg_Ticket *out_ticket, char **out_why);

/* Parses what a user gave for TOKEN: the token itself, "@FILE", or "-" for stdin. */
int wire_ticket_from_argument(const char *argument, msg_Ticket *out_ticket, char **out_why);

/* -ENOENT if there is no such file. */
int wire_ticket_load(const char *path, msg_Ticket *out_ticket, char **out_why);
int wire_ticket_save(const char *path, const msg_Ticket *ticket, char **out_why);

/* "agent", "user", "admin" or "pool". */
const char *wire_role_name(msg_Role role);

/* The command that takes such a token. */
const char *wire_ticket_taker(const msg_Ticket *ticket);
