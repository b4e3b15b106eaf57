#include "wire/files/serve.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "wire/files/window.h"

#define READ_AHEAD_BYTES (2 * MIB)
#define FRAME_OVERHEAD_BYTES 64
#define MAX_WANTS (WIRE_FETCH_WINDOW_BYTES / WIRE_WINDOW_UNIT_BYTES + 1)

struct wire_server {
    struct wire_link *link; /* NULL once freed by its owner */
    struct wire_lane *disk;
    wire_locate *locate;
    void *context;
    GQueue waiting, started; /* of wire_read, in the order asked */
    struct wire_window window;
};

struct wire_read {
    struct wire_work work;
    struct wire_server *server;
    msg_Want want;
    char *path;
    uint64_t offset; /* in that file */
    GString *frame;
    bool alone; /* no other link is being served */
    bool ready;
};

static size_t all_windows_bytes;

/* `data` shorter than wanted says that the content is missing. */
static void make_frame(struct wire_read *read, struct bytes data)
{
    bool missing = data.size < read->want.size;

    wire_frame_add(read->frame,
                   WIRE_MESSAGE(chunk, .tag = read->want.tag, .offset = read->want.offset, .missing = missing,
                                .data = bytes_at(data.data, missing ? 0 : read->want.size)));
}

static void start_reads(struct wire_server *server)
{
    while (server->waiting.length && wire_window_is_open(&server->window)) {
        struct wire_read *read = g_queue_pop_head(&server->waiting);
        g_queue_push_tail(&server->started, read);
        /* Allocated here, since memory that a lane's own arena has grown by is never given back. */
        read->frame = g_string_sized_new(read->want.size + FRAME_OVERHEAD_BYTES);
        wire_window_take(&server->window, read->want.size);
        server->locate(server->context, read, &read->want);
    }
}

static GString *next_frame(void *context)
{
    struct wire_server *server = context;
    const struct wire_read *first = g_queue_peek_head(&server->started);

    if (!first || !first->ready)
        return NULL;
    g_autofree struct wire_read *read = g_queue_pop_head(&server->started);
    wire_window_give(&server->window, read->want.size);
    start_reads(server);
    return read->frame;
}

static void advance(struct wire_server *server)
{
    if (server->link) {
        wire_link_wake(server->link);
        return;
    }
    for (GString *frame; (frame = next_frame(server));)
        buffer_free(frame);
    if (server->started.length == 0)
        g_free(server);
}

static void on_read(struct wire_work *work)
{
    struct wire_read *read = (struct wire_read *)work;

    g_free(read->path);
    read->ready = true;
    advance(read->server);
}

/* Asking with RWF_NOWAIT would itself start to read ahead. */
static bool is_cached(int fd, uint64_t offset)
{
    void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, (off_t)offset);
    unsigned char resident = 0;

    if (page != MAP_FAILED) {
        mincore(page, 1, &resident);
        munmap(page, 1);
    }
    return resident & 1;
}

/* One reader of a huge file gains nothing from caching it; several may be reading the same one. */
static ssize_t read_chunk(const struct wire_read *read, int fd, uint8_t *out)
{
    const msg_Want *want = &read->want;
    struct stat status;

    if (read->alone && want->size == WIRE_CHUNK_BYTES && fstat(fd, &status) == 0 &&
        (size_t)status.st_size >= WIRE_DIRECT_MIN_BYTES && !is_cached(fd, read->offset) &&
        fcntl(fd, F_SETFL, O_DIRECT) == 0 && pread(fd, out, want->size, (off_t)read->offset) == want->size)
        return want->size;
    if (want->size == WIRE_CHUNK_BYTES)
        fcntl(fd, F_SETFL, 0);
    return pread(fd, out, want->size, (off_t)read->offset);
}

static void run_read(struct wire_work *work)
{
    struct wire_read *read = (struct wire_read *)work;
    AUTO_CLOSE int fd = open(read->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    _Alignas(WIRE_DIRECT_ALIGNMENT) uint8_t data[WIRE_CHUNK_BYTES];
    ssize_t size = fd < 0 ? 0 : read_chunk(read, fd, data);

    make_frame(read, bytes_at(data, (size_t)MAX(size, 0)));
}

void wire_read_file(struct wire_read *read, const char *path)
{
    wire_read_part(read, path, 0);
}

void wire_read_part(struct wire_read *read, const char *path, uint64_t offset)
{
    if (!path) {
        wire_read_memory(read, bytes_of_text(""));
        return;
    }
    read->path = g_strdup(path);
    read->offset = offset + read->want.offset;
    read->alone = all_windows_bytes == read->server->window.used_bytes;
    wire_lane_submit(read->server->disk, &read->work);
}

void wire_read_memory(struct wire_read *read, struct bytes content)
{
    make_frame(read, bytes_after(content, MIN(read->want.offset, content.size)));
    on_read(&read->work);
}

int wire_server_take(struct wire_server *server, const msg_Want *want)
{
    if (want->size == 0 || want->size > WIRE_CHUNK_BYTES ||
        server->waiting.length + server->started.length >= MAX_WANTS)
        return -EBADMSG;

    struct wire_read *read = g_new(struct wire_read, 1);
    *read = (struct wire_read){{run_read, on_read}, server, *want};
    g_queue_push_tail(&server->waiting, read);
    start_reads(server);
    return 0;
}

struct wire_server *wire_server_new(struct wire_link *link, struct wire_lane *disk, wire_locate *locate,
                                    void *context)
{
    struct wire_server *server = g_new(struct wire_server, 1);

    *server =
        (struct wire_server){link, disk, locate, context, .window = {READ_AHEAD_BYTES, &all_windows_bytes}};
    wire_link_set_bulk(link, next_frame, server);
    return server;
}

void wire_server_free(struct wire_server *server)
{
    wire_link_set_bulk(server->link, NULL, NULL);
    server->link = NULL;
    g_queue_clear_full(&server->waiting, g_free);
    advance(server);
}
