/* Descriptors that close themselves at the end of their scope. GLib's g_autofree does so for memory. */
#pragma once

#include <errno.h>
#include <unistd.h>

/* Closes *fd if it is open and marks it closed. Leaves errno alone. */
static inline void base_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

#define AUTO_CLOSE __attribute__((cleanup(base_close), unused))
