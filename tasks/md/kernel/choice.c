#include "tasks/md/kernel/kernel.h"

#define DEFINE_KERNEL(isa)                                                                          \
    MD_DECLARE_KERNEL(isa);                                                                         \
    static const struct md_kernel isa##_kernel = {md_search_##isa,  md_prune_##isa,  md_near_##isa, \
                                                  md_coulomb_##isa, md_survey_##isa, md_move_##isa}

DEFINE_KERNEL(portable);
#ifdef __x86_64__
DEFINE_KERNEL(avx2);
DEFINE_KERNEL(avx512);
#endif

const struct md_kernel *md_kernel_choose(enum md_isa isa)
{
    bool any = isa == MD_ISA_AUTO;

#ifdef __x86_64__
    if ((any || isa == MD_ISA_AVX512) && __builtin_cpu_supports("avx512f"))
        return &avx512_kernel;
    if ((any || isa == MD_ISA_AVX2) && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &avx2_kernel;
#endif
    return any || isa == MD_ISA_PORTABLE ? &portable_kernel : NULL;
}
