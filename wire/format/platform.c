#include "wire/format/platform.h"

#include <elf.h>
#include <gnu/libc-version.h>
#include <sys/auxv.h>

#if defined(__x86_64__)
/* glibc's inline function shifts a signed 1 by 31. */
static inline bool x86_cpu_active(unsigned index) __attribute__((no_sanitize("shift")));
#include <sys/platform/x86.h>
#define X86(name) BY_CPUID, x86_cpu_##name
#else
#define X86(name) ABSENT
#endif

#if defined(__aarch64__)
#define ARM(word, name) BY_##word, word##_##name
#else
#define ARM(word, name) ABSENT
#endif

#define LIBC_MAJOR 1000

/* The linker's name for this program's own header. */
extern const Elf64_Ehdr own_header __asm__("__ehdr_start");

/* A feature's place here is its bit in Platform.features, so new ones go at the end. */
static const struct feature {
    const char *name;
    enum {
        ABSENT,
        ARCHITECTURE, /* `code` is its e_machine */
        LEVEL,        /* the `code` entries before it, together */
        BY_CPUID,
        BY_HWCAP,
        BY_HWCAP2,
    } kind;
    unsigned code;
} features[] = {
    {"aarch64", ARCHITECTURE, EM_AARCH64},
    {"ppc64", ARCHITECTURE, EM_PPC64},
    {"riscv", ARCHITECTURE, EM_RISCV},
    {"x86_64", ARCHITECTURE, EM_X86_64},

    {"cx16", X86(CMPXCHG16B)},
    {"lahf_lm", X86(LAHF64_SAHF64)},
    {"popcnt", X86(POPCNT)},
    {"sse3", X86(SSE3)},
    {"ssse3", X86(SSSE3)},
    {"sse4_1", X86(SSE4_1)},
    {"sse4_2", X86(SSE4_2)},
    {"x86-64-v2", LEVEL, 8},

    {"avx", X86(AVX)},
    {"avx2", X86(AVX2)},
    {"bmi1", X86(BMI1)},
    {"bmi2", X86(BMI2)},
    {"f16c", X86(F16C)},
    {"fma", X86(FMA)},
    {"lzcnt", X86(LZCNT)},
    {"movbe", X86(MOVBE)},
    {"x86-64-v3", LEVEL, 9},

    {"avx512f", X86(AVX512F)},
    {"avx512bw", X86(AVX512BW)},
    {"avx512cd", X86(AVX512CD)},
    {"avx512dq", X86(AVX512DQ)},
    {"avx512vl", X86(AVX512VL)},
    {"x86-64-v4", LEVEL, 6},

    {"avx512ifma", X86(AVX512_IFMA)},
    {"avx512vbmi", X86(AVX512_VBMI)},
    {"avx512_vbmi2", X86(AVX512_VBMI2)},
    {"avx512_vnni", X86(AVX512_VNNI)},
    {"avx512_bitalg", X86(AVX512_BITALG)},
    {"avx512_vpopcntdq", X86(AVX512_VPOPCNTDQ)},
    {"avx512_bf16", X86(AVX512_BF16)},
    {"avx512_fp16", X86(AVX512_FP16)},
    {"avx_vnni", X86(AVX_VNNI)},
    {"amx_tile", X86(AMX_TILE)},
    {"adx", X86(ADX)},
    {"aes", X86(AES)},
    {"gfni", X86(GFNI)},
    {"pclmulqdq", X86(PCLMULQDQ)},
    {"sha_ni", X86(SHA)},
    {"sse4a", X86(SSE4A)},
    {"vaes", X86(VAES)},
    {"vpclmulqdq", X86(VPCLMULQDQ)},

    {"atomics", ARM(HWCAP, ATOMICS)},
    {"asimddp", ARM(HWCAP, ASIMDDP)},
    {"asimdhp", ARM(HWCAP, ASIMDHP)},
    {"crc32", ARM(HWCAP, CRC32)},
    {"pmull", ARM(HWCAP, PMULL)},
    {"sha2", ARM(HWCAP, SHA2)},
    {"sve", ARM(HWCAP, SVE)},
    {"sve2", ARM(HWCAP2, SVE2)},
    {"i8mm", ARM(HWCAP2, I8MM)},
    {"bf16", ARM(HWCAP2, BF16)},
};

#define N_FEATURES G_N_ELEMENTS(features)
_Static_assert(N_FEATURES <= 64, "each feature has a bit");

/* `found` holds the features before this one. */
static bool is_here(unsigned bit, uint64_t found)
{
    unsigned code = features[bit].code;

    switch (features[bit].kind) {
    case ARCHITECTURE:
        return code == own_header.e_machine;
    case LEVEL:
        return found >> (bit - code) == (UINT64_C(1) << code) - 1;
#if defined(__x86_64__)
    case BY_CPUID:
        return x86_cpu_active(code);
#endif
    case BY_HWCAP:
        return getauxval(AT_HWCAP) & code;
    case BY_HWCAP2:
        return getauxval(AT_HWCAP2) & code;
    default:
        return false;
    }
}

msg_Platform wire_platform_here(void)
{
    msg_Platform here = {.libc = wire_platform_libc(gnu_get_libc_version())};

    for (unsigned bit = 0; bit < N_FEATURES; bit++)
        here.features |= (uint64_t)is_here(bit, here.features) << bit;
    return here;
}

static bool are_spelled_alike(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "._-");
        b += strspn(b, "._-");
        if (!*a || g_ascii_tolower(*a) != g_ascii_tolower(*b))
            return !*a && !*b;
    }
}

uint64_t wire_platform_feature(const char *name)
{
    for (unsigned bit = 0; bit < N_FEATURES; bit++)
        if (are_spelled_alike(name, features[bit].name))
            return UINT64_C(1) << bit;
    return 0;
}

uint64_t wire_platform_architecture(unsigned elf_machine)
{
    for (unsigned bit = 0; bit < N_FEATURES; bit++)
        if (features[bit].kind == ARCHITECTURE &&
            features[bit].code == (elf_machine == EM_386 ? EM_X86_64 : elf_machine))
            return UINT64_C(1) << bit;
    return 0;
}

uint32_t wire_platform_libc(const char *version)
{
    char *end;
    uint64_t major = g_ascii_strtoull(version, &end, 10);
    uint64_t minor = *end == '.' ? g_ascii_strtoull(end + 1, NULL, 10) : LIBC_MAJOR;

    return major < LIBC_MAJOR && minor < LIBC_MAJOR ? (uint32_t)(major * LIBC_MAJOR + minor) : 0;
}

const char *wire_platform_name(unsigned bit)
{
    return bit < N_FEATURES ? features[bit].name : NULL;
}

const char *wire_platform_class(uint64_t present)
{
    for (unsigned bit = N_FEATURES; bit-- > 0;)
        if (present >> bit & 1 && (features[bit].kind == LEVEL || features[bit].kind == ARCHITECTURE))
            return features[bit].name;
    return "another architecture";
}

char *wire_platform_lack(msg_Platform has, msg_Platform needs)
{
    uint64_t missing = needs.features & ~has.features;
    GString *text = g_string_new(NULL);

    for (unsigned bit = 0; bit < N_FEATURES; bit++)
        if (missing >> bit & 1)
            g_string_append_printf(text, "%s%s", text->len ? ", " : "", features[bit].name);
    if (missing >> N_FEATURES)
        g_string_append_printf(text, "%sa feature that only a newer fallow knows", text->len ? ", " : "");
    if (has.libc < needs.libc)
        g_string_append_printf(text, "%sglibc %u.%u", text->len ? ", " : "", needs.libc / LIBC_MAJOR,
                               needs.libc % LIBC_MAJOR);
    return g_string_free(text, text->len == 0);
}
