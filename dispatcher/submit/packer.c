#include "dispatcher/submit/packer.h"

#include <fcntl.h>

#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"
#include "wire/files/hash.h"

#define MEAN_FILES_PER_PACK 128

void disp_packer_init(struct disp_packer *packer)
{
    *packer = (struct disp_packer){
        .content = g_string_new(NULL),
        .sealed = g_hash_table_new(wire_hash_table_hash, wire_hash_table_equal),
    };
}

int disp_packer_add(struct disp_packer *packer, int fd, const struct disp_pack **out_pack,
                    msg_Slice *out_slice)
{
    uint8_t data[DISP_PACKED_MAX_BYTES];
    ssize_t size = base_read_all(fd, data, sizeof data);

    if (size < 0)
        return (int)size;
    if (!packer->open)
        packer->open = g_new0(struct disp_pack, 1);
    *out_pack = packer->open;
    *out_slice = (msg_Slice){(uint32_t)packer->content->len, (uint32_t)size};
    bytes_append(packer->content, bytes_at(data, (size_t)size));
    return 0;
}

bool disp_packer_is_due(const struct disp_packer *packer, const char *path)
{
    /* The low bits of GLib's hash follow a name's last letters too closely. */
    return packer->content->len > WIRE_PACK_MAX_BYTES - DISP_PACKED_MAX_BYTES ||
           g_str_hash(path) * UINT32_C(2654435761) < UINT32_MAX / MEAN_FILES_PER_PACK;
}

static int open_spool(struct disp_packer *packer, const char *folder)
{
    g_autofree char *path = g_build_filename(folder, "packs-XXXXXX", NULL);

    if (g_mkdir_with_parents(folder, 0700) < 0 ||
        (packer->spool_fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600)) < 0 || unlink(path) < 0)
        return -errno;
    packer->spool_path = g_strdup_printf("/proc/self/fd/%d", packer->spool_fd);
    return 0;
}

void disp_packer_seal(struct disp_packer *packer)
{
    struct disp_pack *pack = g_steal_pointer(&packer->open);

    if (!pack)
        return;

    g_autofree char *folder = base_path_state("");
    int error = packer->spool_path ? 0 : open_spool(packer, folder);
    if (error < 0 || (error = base_write_all(packer->spool_fd, bytes_of(packer->content))) < 0)
        base_die(BASE_EXIT_USAGE,
                 "cannot pack small files in %s: %s.\nCheck the permissions, and the room there.", folder,
                 g_strerror(-error));
    *pack = (struct disp_pack){.blob.size = packer->content->len, packer->spool_bytes};
    wire_hash_bytes(bytes_of(packer->content), pack->blob.hash);
    packer->spool_bytes += pack->blob.size;
    g_hash_table_add(packer->sealed, pack);
    g_string_truncate(packer->content, 0);
}

bool disp_packer_serve(const struct disp_packer *packer, struct wire_read *read, const msg_Want *want)
{
    const struct disp_pack *pack = g_hash_table_lookup(packer->sealed, want->hash);

    if (pack)
        wire_read_part(read, want->offset + want->size <= pack->blob.size ? packer->spool_path : NULL,
                       pack->spool_offset);
    return pack != NULL;
}
