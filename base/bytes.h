/* A borrowed run of bytes. Arguments, file names and output are bytes, not text. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define GIB ((uint64_t)1024 * MIB)

struct bytes {
    const uint8_t *data;
    size_t size;
};

static inline struct bytes bytes_at(const void *data, size_t size)
{
    return (struct bytes){data, size};
}

/* A C string without its NUL. */
static inline struct bytes bytes_of_text(const char *text)
{
    return bytes_at(text, strlen(text));
}

/* A buffer's present content, valid until the buffer changes. */
static inline struct bytes bytes_of(const GString *buffer)
{
    return bytes_at(buffer->str, buffer->len);
}

/* What follows the first `count` bytes. */
static inline struct bytes bytes_after(struct bytes whole, size_t count)
{
    return bytes_at(whole.data + count, whole.size - count);
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline void bytes_append(GString *buffer, struct bytes more)
{
    if (more.size)
        g_string_append_len(buffer, (const char *)more.data, (gssize)more.size);
}

/* A new buffer that holds a copy. */
static inline GString *bytes_copy(struct bytes source)
{
    GString *copy = g_string_sized_new(source.size);
    bytes_append(copy, source);
    return copy;
}

/* A new C string, which ends at the first NUL if there is one. */
static inline char *bytes_to_text(struct bytes source)
{
    return g_strndup(source.size ? (const char *)source.data : "", source.size);
}

/* Frees a buffer or NULL; usable as a GDestroyNotify. */
static inline void buffer_free(void *buffer)
{
    if (buffer)
        g_string_free(buffer, TRUE);
}
