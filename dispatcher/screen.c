#include "dispatcher/screen.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"

#define ERASE_LINE "\r\033[K"
#define BAR_MAX_COLUMNS 30
#define BAR_MIN_COLUMNS 5

static GMutex mutex;
static bool is_drawn;
static bool is_mid_line[STDERR_FILENO + 1]; /* the stream's last byte was not a newline */

bool disp_screen_is_live(void)
{
    /* A job in the background would draw over the prompt. */
    return isatty(STDERR_FILENO) && tcgetpgrp(STDERR_FILENO) == getpgrp() &&
           g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

static void erase(void)
{
    if (is_drawn)
        fputs(ERASE_LINE, stderr);
    is_drawn = false;
}

static bool cursor_is_mid_line(void)
{
    return is_mid_line[STDERR_FILENO] || (is_mid_line[STDOUT_FILENO] && isatty(STDOUT_FILENO));
}

void disp_screen_draw(double fraction, const char *text)
{
    struct winsize size = {0};

    /* Output may be waiting for a slow reader, and the loop must not wait with it. */
    if (!disp_screen_is_live() || !g_mutex_trylock(&mutex))
        return;
    if (!cursor_is_mid_line()) {
        int columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
        int width = MIN(BAR_MAX_COLUMNS, columns - (int)strlen(text) - 4);
        g_autoptr(GString) line = g_string_new(NULL);

        for (int column = 0; width >= BAR_MIN_COLUMNS && column < width; column++)
            g_string_append_c(line, column < (int)(fraction * width) ? '#' : '.');
        if (line->len)
            g_string_append(g_string_prepend_c(line, '['), "] ");
        fprintf(stderr, "\r%.*s\033[K", columns - 1, g_string_append(line, text)->str);
        is_drawn = true;
    }
    g_mutex_unlock(&mutex);
}

void disp_screen_clear(void)
{
    if (g_mutex_trylock(&mutex)) {
        erase();
        g_mutex_unlock(&mutex);
    }
}

int disp_screen_write(int fd, struct bytes data)
{
    if (data.size == 0)
        return 0;

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);
    erase();
    is_mid_line[fd] = data.data[data.size - 1] != '\n';
    return base_write_all(fd, data);
}

void disp_screen_log(const char *format, ...)
{
    bool locked = g_mutex_trylock(&mutex);
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (locked) {
        erase();
        if (cursor_is_mid_line())
            fputc('\n', stderr);
        memset(is_mid_line, 0, sizeof is_mid_line);
    }
    base_log("%s", message);
    if (locked)
        g_mutex_unlock(&mutex);
}
