/* Vectors of the width that this file is compiled for, and the few operations that GCC's vector extensions
 * lack. Nothing else in the kernels depends on the instruction set.
 *
 * The 16 pairs of two clusters fill ROWS vectors. The first cluster is spread (aaaabbbb...) and the second
 * tiled (abcdabcd...). */
#pragma once

#include <math.h>
#include <string.h>
#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "tasks/md/kernel/kernel.h"

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif
#define QUADS (LANES / MD_CLUSTER)
#define ROWS (MD_CLUSTER / QUADS)

#define INLINE static inline __attribute__((always_inline))
#define KERNEL(name) KERNEL_JOIN(name, MD_ISA)
#define KERNEL_JOIN(name, isa) KERNEL_JOIN_(name, isa)
#define KERNEL_JOIN_(name, isa) name##_##isa
MD_DECLARE_KERNEL(MD_ISA);

typedef float floats __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int32_t ints __attribute__((vector_size(4 * LANES), aligned(4)));
typedef uint32_t ticks __attribute__((vector_size(4 * LANES), aligned(4)));
typedef float quad __attribute__((vector_size(16), aligned(4)));

#define FLOATS(address) (*(floats *)(address))
#define TICKS(address) (*(ticks *)(address))

INLINE floats splat(float value)
{
    return value - (floats){0};
}

INLINE ints lane_numbers(void)
{
    static const int32_t numbers[MD_MAX_LANES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return *(const ints *)numbers;
}

/* From b to the nearest image of a. */
INLINE floats separation(ticks a, ticks b)
{
    return __builtin_convertvector((ints)(a - b), floats);
}

INLINE floats square(const floats d[3])
{
    return d[0] * d[0] + d[1] * d[1] + d[2] * d[2];
}

INLINE floats keep(floats value, ints mask)
{
    return (floats)((ints)value & mask);
}

INLINE floats magnitude(floats value)
{
    return (floats)((ints)value & INT32_MAX);
}

INLINE quad quad_of(floats value, int q)
{
    return (quad){value[4 * q], value[4 * q + 1], value[4 * q + 2], value[4 * q + 3]};
}

INLINE quad sum_quads(floats value)
{
    quad sum = quad_of(value, 0);
    for (int q = 1; q < QUADS; q++)
        sum += quad_of(value, q);
    return sum;
}

INLINE float sum_lanes(floats value)
{
    quad sum = sum_quads(value);
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

INLINE float top_lane(floats value)
{
    float top = value[0];
    for (int lane = 1; lane < LANES; lane++)
        top = value[lane] > top ? value[lane] : top;
    return top;
}

/* One step of Newton's method doubles the good bits of an estimate. */
INLINE floats refine_rsqrt(floats x, floats estimate)
{
    return estimate * (1.5F - 0.5F * x * estimate * estimate);
}

#if LANES == 16

INLINE ticks tile(const void *four)
{
    return (ticks)_mm512_broadcast_i32x4(_mm_loadu_si128(four));
}

INLINE ticks spread(const void *four, int row)
{
    return (ticks)_mm512_permutexvar_epi32((__m512i)(lane_numbers() >> 2), (__m512i)tile(four));
}

/* A bit for each lane in which a < b. */
INLINE unsigned below(floats a, floats b)
{
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
}

INLINE floats keep_below(floats value, floats a, floats b)
{
    return _mm512_maskz_mov_ps(below(a, b), value);
}

INLINE floats larger(floats a, floats b)
{
    return _mm512_max_ps(a, b);
}

INLINE floats rsqrt(floats x)
{
    return refine_rsqrt(x, _mm512_rsqrt14_ps(x));
}

INLINE ticks nearest(floats x)
{
    return (ticks)_mm512_cvtps_epi32(x);
}

/* Writes base + lane for each bit, and maybe rubbish up to a whole vector. Returns the number of bits. */
INLINE size_t list_lanes(uint32_t *out, uint32_t base, unsigned bits)
{
    TICKS(out) = (ticks)_mm512_maskz_compress_epi32(bits, (__m512i)((ticks)lane_numbers() + base));
    return __builtin_popcount(bits);
}

#else

INLINE floats keep_below(floats value, floats a, floats b)
{
    return keep(value, a < b);
}

INLINE size_t list_lanes(uint32_t *out, uint32_t base, unsigned bits)
{
    /* For each set of four bits: its lanes, and their number. */
    static const uint32_t lanes[16][4] = {{0},    {0},       {1},       {0, 1},      {2},    {0, 2},
                                          {1, 2}, {0, 1, 2}, {3},       {0, 3},      {1, 3}, {0, 1, 3},
                                          {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};
    static const uint8_t counts[16] = {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};
    size_t n = 0;

    for (int q = 0; q < QUADS; q++, bits >>= 4) {
        for (int k = 0; k < 4; k++)
            out[n + k] = base + 4 * q + lanes[bits & 15][k];
        n += counts[bits & 15];
    }
    return n;
}

#endif
#if LANES == 8

INLINE ticks tile(const void *four)
{
    return (ticks)_mm256_broadcastsi128_si256(_mm_loadu_si128(four));
}

INLINE ticks spread(const void *four, int row)
{
    return (ticks)_mm256_permutevar_ps((__m256)tile(four), (__m256i)((lane_numbers() >> 2) + 2 * row));
}

INLINE unsigned below(floats a, floats b)
{
    return _mm256_movemask_ps((floats)(a < b));
}

INLINE floats larger(floats a, floats b)
{
    return _mm256_max_ps(a, b);
}

INLINE floats rsqrt(floats x)
{
    return refine_rsqrt(x, _mm256_rsqrt_ps(x));
}

INLINE ticks nearest(floats x)
{
    return (ticks)_mm256_cvtps_epi32(x);
}

#elif LANES == 4

INLINE ticks tile(const void *four)
{
    ticks value;
    memcpy(&value, four, sizeof(value));
    return value;
}

INLINE ticks spread(const void *four, int row)
{
    return tile(four)[row] + (ticks){0};
}

INLINE unsigned below(floats a, floats b)
{
    ints bits = (a < b) & (ints){1, 2, 4, 8};
    bits |= __builtin_shufflevector(bits, bits, 2, 3, 0, 1);
    return bits[0] | bits[1];
}

INLINE floats larger(floats a, floats b)
{
    return (floats)(((ints)a & (a > b)) | ((ints)b & ~(a > b)));
}

INLINE floats rsqrt(floats x)
{
    return 1 / (floats){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

INLINE ticks nearest(floats x)
{
    floats half = (floats)(((ints)x & INT32_MIN) | (ints)splat(0.5F));
    return (ticks) __builtin_convertvector(x + half, ints);
}

#endif
