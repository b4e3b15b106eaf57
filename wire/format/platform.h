/* What a machine has, or a job's programs need: an architecture, CPU extensions and a version of glibc.
 * Returned strings are the caller's to free. */
#pragma once

#include "wire/format/message.h"

/* This machine. Extensions that GLIBC_TUNABLES masks count as absent. */
msg_Platform wire_platform_here(void);

/* The bit of a feature, named as in /proc/cpuinfo, in any case and punctuation; 0 if there is none such. */
uint64_t wire_platform_feature(const char *name);

/* The bit of an ELF e_machine; 0 if there is none for it. */
uint64_t wire_platform_architecture(unsigned elf_machine);

/* "2.38" and "2.2.5" as Platform.libc; 0 for anything else. */
uint32_t wire_platform_libc(const char *version);

/* The name of one bit, or NULL. */
const char *wire_platform_name(unsigned bit);

/* The most telling name among the features: the x86-64 level, or else the architecture. */
const char *wire_platform_class(uint64_t features);

/* What `needs` asks beyond `has`, as in "aarch64" or "avx512f, glibc 2.38"; NULL if nothing. */
char *wire_platform_lack(msg_Platform has, msg_Platform needs);
