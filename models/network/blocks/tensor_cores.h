// What a warp does together on tensor cores, for sm_75 and newer. A word holds two float16 values.
//
// A product takes 16 cells by 16 channels, and gives 16 cells by 8 channels. For every 8 channels, lane i holds one word
// of cell i / 4 and one of cell i / 4 + 8.
#pragma once

#include "kernel.h"

struct Operand {
    uint32 upper_low, lower_low, upper_high, lower_high;  // cells 0 to 7 and 8 to 15, channels 0 to 7 and 8 to 15
};

struct Product {
    uint32 upper, lower;
};

// GeForce cards add in float16 twice as fast as in float32, and the sums take half of the registers.
DEVICE void multiply_add(Product& sum, const Operand& cells, uint32 weights_low, uint32 weights_high) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
        : "+r"(sum.upper), "+r"(sum.lower)
        : "r"(cells.upper_low), "r"(cells.lower_low), "r"(cells.upper_high), "r"(cells.lower_high), "r"(weights_low),
          "r"(weights_high));
#else
    asm("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3}, {%6}, {%0, %1};"
        "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%4, %5}, {%7}, {%0, %1};"
        : "+r"(sum.upper), "+r"(sum.lower)
        : "r"(cells.upper_low), "r"(cells.lower_low), "r"(cells.upper_high), "r"(cells.lower_high), "r"(weights_low),
          "r"(weights_high));
#endif
}

// Lane i points at eight channels of cell i % 16 in shared memory: the low ones below lane 16, and the high ones from it.
DEVICE Operand load_operand(const uint4* channels) {
    Operand cells;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(cells.upper_low), "=r"(cells.lower_low), "=r"(cells.upper_high), "=r"(cells.lower_high)
                 : "r"(uint32(__cvta_generic_to_shared(channels))));
    return cells;
}

DEVICE uint32 relu_word(uint32 word) {
    uint32 kept;
    asm("set.gtu.u32.f16x2 %0, %1, %2;" : "=r"(kept) : "r"(word), "r"(0));
    return word & kept;
}

DEVICE uint32 add_words(uint32 a, uint32 b) {
    asm("add.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

DEVICE uint32 multiply_words(uint32 a, uint32 b) {
    asm("mul.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}
