// The target of a scatter. dain_ops/launching.py fills in its fields and runs its passes.
//
// Floating-point atomics round differently in each order, so a deterministic scatter on CUDA runs twice. Pass 1
// finds each target's largest exponent. Pass 2 adds the terms as integers, scaled to that exponent: integer sums
// are the same in any order, and a scale per target keeps small sums precise beside large ones.
#pragma once

#include "kernel.h"

#ifndef SCATTER_PASS
#define SCATTER_PASS 0
#endif

constexpr int EXPONENT_BIAS = 1100;  // Makes every double's exponent positive, so that the buffer can start at zero.

template <class W> struct Sums {
    W* values;
    int* exponents;
    int64* integers;
    int64 fraction_bits;

    DEVICE void add(int index, W term) const {
#if SCATTER_PASS == 0
        scatter_add(values + index, term);
#else
        if (!isfinite(term)) {  // Infinities and NaN have one sum in any order.
            if (SCATTER_PASS == 1) scatter_add(values + index, term);
        } else if (term != 0 && SCATTER_PASS == 1) {
            atomicMax(exponents + index, ilogb(double(term)) + 1 + EXPONENT_BIAS);
        } else if (term != 0) {
            const int64 scaled = llrint(ldexp(double(term), shift(index)));
            atomicAdd(reinterpret_cast<unsigned long long*>(integers + index), (unsigned long long)scaled);
        }
#endif
    }

    DEVICE int shift(int index) const { return int(fraction_bits) - (exponents[index] - EXPONENT_BIAS); }
};
