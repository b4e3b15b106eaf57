#include "base/input.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/files.h"
#include "base/log.h"

#define BLOCK_BYTES (64 * KIB)
#define LINE_MAX_MIB 1
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Adds a block to the length of the line in hand. False if that line is too long. */
static bool measure_line(const char *block, size_t size, size_t *line_bytes)
{
    size_t last_start = size;

    if (*line_bytes + strcspn(block, "\r\n") > LINE_MAX_MIB * MIB)
        return false;
    while (last_start && block[last_start - 1] != '\n' && block[last_start - 1] != '\r')
        last_start--;
    *line_bytes = (last_start ? 0 : *line_bytes) + size - last_start;
    return true;
}

int base_input_read(const char *path, size_t max_bytes, const char *advice, char **out_text, char **out_why)
{
    AUTO_CLOSE int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(GString) text = g_string_new(NULL);
    char block[BLOCK_BYTES + 1];
    struct stat status = {0};
    ssize_t size = fd < 0 || fstat(fd, &status) < 0 ? -errno : 1;

    for (size_t line_bytes = 0; size > 0 && (size = base_read_all(fd, block, BLOCK_BYTES)) > 0;) {
        block[size] = '\0';
        if (strlen(block) < (size_t)size)
            return base_fail(out_why, -EILSEQ, "%s is not UTF-8 text.\nSave it as plain text, in UTF-8.",
                             path);
        if (MAX((size_t)status.st_size, text->len + (size_t)size) > max_bytes)
            return base_fail(out_why, -EFBIG, "%s is larger than %zu MiB.\n%s", path, max_bytes / MIB,
                             advice);
        if (!measure_line(block, (size_t)size, &line_bytes))
            return base_fail(out_why, -EFBIG,
                             "%s has a line of more than %d MiB.\nCheck that it is the right file.", path,
                             LINE_MAX_MIB);
        g_string_append_len(text, block, size);
    }
    if (size < 0)
        return base_fail(out_why, (int)size, "cannot read %s: %s.\nCheck its name and its permissions.", path,
                         g_strerror((int)-size));
    if (g_str_has_prefix(text->str, BYTE_ORDER_MARK))
        g_string_erase(text, 0, strlen(BYTE_ORDER_MARK));
    *out_text = g_string_free(g_steal_pointer(&text), FALSE);
    return 0;
}
