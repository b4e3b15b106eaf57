/* What one ELF program or library records of its needs. */
#include <fcntl.h>
#include <gelf.h>

#include "base/auto.h"
#include "dispatcher/submit/submit.h"
#include "wire/format/platform.h"

#define GLIBC_PREFIX "GLIBC_"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Elf, elf_end)

struct section {
    Elf *elf;
    GElf_Shdr header;
    Elf_Data *data;
};

static const char *text_at(const struct section *section, size_t offset)
{
    const char *text = elf_strptr(section->elf, section->header.sh_link, offset);
    return text ? text : "";
}

static uint32_t libc_of(const char *version)
{
    if (strcmp(version, "GLIBC_ABI_DT_RELR") == 0)
        return wire_platform_libc("2.36");
    return g_str_has_prefix(version, GLIBC_PREFIX) ? wire_platform_libc(version + strlen(GLIBC_PREFIX)) : 0;
}

/* Entries are chained by offsets, the last of which is 0. */
static void read_versions(const struct section *section, msg_Platform *needs)
{
    GElf_Verneed file = {.vn_next = 1};

    for (size_t at = 0; file.vn_next && at < INT_MAX && gelf_getverneed(section->data, (int)at, &file);
         at += file.vn_next) {
        GElf_Vernaux version = {.vna_next = 1};
        for (size_t each = at + file.vn_aux;
             version.vna_next && each < INT_MAX && gelf_getvernaux(section->data, (int)each, &version);
             each += version.vna_next)
            if (!(version.vna_flags & VER_FLG_WEAK))
                needs->libc = MAX(needs->libc, libc_of(text_at(section, version.vna_name)));
    }
}

static uint64_t level_of(uint32_t isa_bits)
{
    return wire_platform_feature(isa_bits & GNU_PROPERTY_X86_ISA_1_V4   ? "x86-64-v4"
                                 : isa_bits & GNU_PROPERTY_X86_ISA_1_V3 ? "x86-64-v3"
                                 : isa_bits & GNU_PROPERTY_X86_ISA_1_V2 ? "x86-64-v2"
                                                                        : "x86_64");
}

/* libelf finds the notes, but has no call for the properties inside one. Each is padded to eight bytes. */
static void read_x86_notes(const struct section *section, msg_Platform *needs)
{
    const char *base = section->data->d_buf;
    size_t name_at, start;
    GElf_Nhdr note;
    struct {
        uint32_t type, size, value;
    } property;

    for (size_t next = 0; (next = gelf_getnote(section->data, next, &note, &name_at, &start));) {
        if (note.n_type != NT_GNU_PROPERTY_TYPE_0 || note.n_namesz != sizeof ELF_NOTE_GNU ||
            memcmp(base + name_at, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) != 0)
            continue;
        for (size_t at = 0; at + sizeof property <= note.n_descsz;
             at += 8 + ((size_t)property.size + 7) / 8 * 8) {
            memcpy(&property, base + start + at, sizeof property);
            if (property.type == GNU_PROPERTY_X86_ISA_1_NEEDED)
                needs->features |= level_of(property.value);
        }
    }
}

static void read_libraries(const struct section *section, GPtrArray *libraries, char **search_path)
{
    GElf_Dyn entry;

    for (int i = 0; gelf_getdyn(section->data, i, &entry) && entry.d_tag != DT_NULL; i++)
        if (entry.d_tag == DT_NEEDED)
            g_ptr_array_add(libraries, g_strdup(text_at(section, entry.d_un.d_val)));
        else if ((entry.d_tag == DT_RPATH || entry.d_tag == DT_RUNPATH) && search_path && !*search_path)
            *search_path = g_strdup(text_at(section, entry.d_un.d_val));
}

static bool read_elf(const char *path, msg_Platform *out_needs, GPtrArray *out_libraries,
                     char **out_search_path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(Elf) elf = fd >= 0 && elf_version(EV_CURRENT) ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
    GElf_Ehdr header;

    if (!elf || !gelf_getehdr(elf, &header) || (header.e_type != ET_EXEC && header.e_type != ET_DYN))
        return false;

    *out_needs = (msg_Platform){wire_platform_architecture(header.e_machine)};
    for (Elf_Scn *each = NULL; (each = elf_nextscn(elf, each));) {
        struct section section = {elf};
        uint32_t type = gelf_getshdr(each, &section.header) ? section.header.sh_type : SHT_NULL;
        bool is_x86_note = type == SHT_NOTE && header.e_machine == EM_X86_64;
        if (!(is_x86_note || type == SHT_GNU_verneed || type == SHT_DYNAMIC) ||
            !(section.data = elf_getdata(each, NULL)))
            continue;
        if (is_x86_note)
            read_x86_notes(&section, out_needs);
        else if (type == SHT_GNU_verneed)
            read_versions(&section, out_needs);
        else
            read_libraries(&section, out_libraries, out_search_path);
    }
    return true;
}

bool disp_elf_read(const char *path, msg_Platform *out_needs, GPtrArray *out_libraries)
{
    return read_elf(path, out_needs, out_libraries, NULL);
}

char *disp_elf_search_path(const char *path, GPtrArray *out_libraries)
{
    char *search_path = NULL;

    read_elf(path, &(msg_Platform){0}, out_libraries, &search_path);
    return search_path;
}
