// bfloat16 on a CPU: the upper half of a float.
#pragma once

#include "blocks/lanes.h"

// Whether this build holds the instructions that multiply it. The processor may still lack them (kernels.py).
#if defined(__AVX512F__) && (__GNUC__ >= 11 || __clang_major__ >= 12)
#define MULTIPLIES_BFLOATS 1
#else
#define MULTIPLIES_BFLOATS 0
#endif

typedef unsigned short Bfloat;
typedef Bfloat Bfloats __attribute__((vector_size(2 * LANES), aligned(2), may_alias));

DEVICE float widened(Bfloat value) {
    const uint32 bits = uint32(value) << 16;
    float result;
    memcpy(&result, &bits, sizeof result);
    return result;
}

DEVICE void store_rounded(Bfloat* target, Lanes values) {
    *reinterpret_cast<Bfloats*>(target) = __builtin_convertvector((LaneBits(values) + 0x8000) >> 16, Bfloats);
}
