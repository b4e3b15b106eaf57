/* The words of a command that stand where a program does. Any other word is data, whatever its file holds.
 *
 * This is no shell: a program that it misses only goes unmatched, while data taken for a program could get a
 * sound job refused. So in doubt it finds nothing. */
#include <fcntl.h>

#include "base/auto.h"
#include "dispatcher/jsdl/answer.h"
#include "dispatcher/submit/submit.h"

#define OPERATORS "\n;|&()`"
#define SCRIPT_MAX_BYTES (64 * KIB)

/* After these and their options, a program follows. */
static bool is_prefix(const char *word)
{
    static const char *const prefixes[] = {"!",     "{",     "if",      "then",      "elif",    "else",
                                           "while", "until", "do",      "time",      "exec",    "env",
                                           "nice",  "nohup", "timeout", "stdbuf",    "taskset", "ionice",
                                           "sh",    "bash",  "numactl", JSDL_LAUNCH, NULL};
    const char *slash = word[0] == '/' ? strrchr(word, '/') : NULL;

    return g_strv_contains(prefixes, slash ? slash + 1 : word);
}

static bool is_setting(const char *word)
{
    bool is_number = g_ascii_isdigit(word[0]) && !word[strspn(word, G_CSET_DIGITS ".,-smhd")];
    return word[0] == '-' || strchr(word, '=') || is_number;
}

/* The line of a `bash -c` goes to `lines`. */
static void scan_words(char *const *words, GPtrArray *lines, GPtrArray *programs)
{
    for (; *words && (is_prefix(*words) || is_setting(*words)); words++) {
        if (strcmp(*words, "-c") == 0 && words[1] && !g_ascii_isdigit(words[1][0])) {
            g_ptr_array_add(lines, g_strdup(words[1]));
            return;
        }
    }
    if (*words)
        g_ptr_array_add(programs, g_strdup(*words));
}

/* Where the simple command that starts `line` ends. */
static const char *command_end(const char *line)
{
    const char *at = line;

    for (char quote = 0; *at && (quote || !strchr(OPERATORS, *at)); at++) {
        if ((*at == '\\' && quote != '\'' && at[1]) || (*at == '>' && (at[1] == '&' || at[1] == '|')))
            at++;
        else if (*at == quote)
            quote = 0;
        else if (!quote && (*at == '\'' || *at == '"'))
            quote = *at;
        else if (!quote && *at == '#' && (at == line || g_ascii_isspace(at[-1])))
            return strchrnul(at, '\n');
    }
    return at;
}

static void scan_line(const char *line, GPtrArray *lines, GPtrArray *programs)
{
    for (const char *start = line, *end; *start; start = end + (*end != '\0')) {
        end = command_end(start);
        g_autofree char *command = g_strndup(start, (size_t)(end - start));
        g_auto(GStrv) words = NULL;
        /* What follows $(...) is the rest of a word, and what follows NAME=( is an array. */
        bool is_data = start > line && (strchr(")`", start[-1]) ||
                                        (start > line + 1 && start[-2] == '=' && start[-1] == '('));
        if (!is_data && g_shell_parse_argv(command, NULL, &words, NULL))
            scan_words(words, lines, programs);
    }
}

void disp_programs_list(msg_TaskKind kind, char *const *words, GPtrArray *out_programs)
{
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);

    if (kind == msg_TASK_SHELL)
        scan_line(words[0], lines, out_programs);
    else
        scan_words(words, lines, out_programs);
    for (guint i = 0; i < lines->len; i++)
        scan_line(lines->pdata[i], lines, out_programs);
}

void disp_script_list(const char *path, GPtrArray *out_programs)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    g_autofree char *text = g_malloc0(SCRIPT_MAX_BYTES + 1);

    if (fd < 0 || read(fd, text, SCRIPT_MAX_BYTES) <= 0)
        return;
    if (g_str_has_suffix(path, ".sh") || g_regex_match_simple("^#!.*[/ ](ba|da)?sh\\b", text, G_REGEX_RAW, 0))
        disp_programs_list(msg_TASK_SHELL, &text, out_programs);
}

bool disp_line_has_choice(const char *line)
{
    return strstr(line, "||") || strstr(line, "then") || strstr(line, "esac");
}
