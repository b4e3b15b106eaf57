/* Replacement strings: how a job's words and a task's values become a command.
 *
 * {} is every value, {2} the second; {.} drops the extension, {/} the folder, {/.} both, and {//} keeps only
 * the folder; {2.} and its kin combine the two; {#} is the task's number from 1, and {seed} its random seed.
 * {open-brace} is a "{" that starts none of these. Other braces are text. */
#pragma once

#include "wire/format/message.h"

#define WIRE_ALL_COLUMNS 0
#define WIRE_TASK_NUMBER (-1)
#define WIRE_TASK_SEED (-2)
#define WIRE_BRACE (-3)
#define WIRE_BRACE_TEXT "{open-brace}"
#define WIRE_MAX_COLUMN 999

/* A {seed} is from 1 to this, which is a prime. */
#define WIRE_SEED_MAX INT32_MAX

enum wire_edit {
    WIRE_EDIT_NONE,
    WIRE_EDIT_STEM,
    WIRE_EDIT_NAME,
    WIRE_EDIT_FOLDER,
    WIRE_EDIT_NAME_STEM,
};

struct wire_placeholder {
    const char *start, *end;
    int column; /* from 1, or one of the four above */
    enum wire_edit edit;
};

/* Finds the first placeholder in `text`. */
bool wire_template_find(const char *text, struct wire_placeholder *out_placeholder);

/* A new template that stands for `text` itself. */
char *wire_template_escape(const char *text);

/* A task as templates see it. */
struct wire_values {
    struct bytes payload; /* columns, each ended by NUL */
    uint64_t task;        /* from 0 */
    uint32_t seed;        /* the job's */
};

/* Calls `sink` with each value that the placeholder stands for, edited. */
typedef void wire_value_sink(void *context, struct bytes value, bool first);
void wire_template_each_value(const struct wire_placeholder *placeholder, struct wire_values values,
                              wire_value_sink *sink, void *context);

/* Appends `word` with the values filled in and a final NUL. Where {} stands for several values, a NUL
 * parts them too: they become several words. */
void wire_template_fill(GString *out, const char *word, struct wire_values values);

/* The new, NULL-terminated argument vector of a task, of kind TASK_COMMAND or TASK_SHELL. */
char **wire_template_command(msg_TaskKind kind, char *const *words, struct wire_values values);
