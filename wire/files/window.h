/* Bounds the chunks that a transfer has under way: for each link, and for all links of a process together.
 * A link with nothing under way may always start one chunk, so slow peers cannot stall the others. */
#pragma once

#include "wire/format/message.h"

/* Fills a gigabit link with a round trip of 30 ms. */
#define WIRE_FETCH_WINDOW_BYTES (4 * MIB)
#define WIRE_ALL_WINDOWS_BYTES (16 * MIB)
/* A small chunk counts as this much, which bounds their number too. */
#define WIRE_WINDOW_UNIT_BYTES (16 * KIB)

/* A file this large passes by the page cache, where it would only push out what the machine's users need.
 * Such transfers must be aligned to the disk's blocks. */
#define WIRE_DIRECT_MIN_BYTES (128 * MIB)
#define WIRE_DIRECT_ALIGNMENT 4096

struct wire_window {
    size_t limit_bytes;
    size_t *all_bytes;
    size_t used_bytes;
};

static inline bool wire_window_is_open(const struct wire_window *window)
{
    return window->used_bytes == 0 ||
           (window->used_bytes < window->limit_bytes && *window->all_bytes < WIRE_ALL_WINDOWS_BYTES);
}

static inline void wire_window_take(struct wire_window *window, size_t size)
{
    window->used_bytes += MAX(size, WIRE_WINDOW_UNIT_BYTES);
    *window->all_bytes += MAX(size, WIRE_WINDOW_UNIT_BYTES);
}

static inline void wire_window_give(struct wire_window *window, size_t size)
{
    window->used_bytes -= MAX(size, WIRE_WINDOW_UNIT_BYTES);
    *window->all_bytes -= MAX(size, WIRE_WINDOW_UNIT_BYTES);
}
