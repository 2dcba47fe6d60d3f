// Matrix products in a CPU's vector registers (convolutions.cpp).
#pragma once

#include "blocks/bfloats.h"
#include "common/vectors.h"

// A product keeps RUN x 2 vectors of sums in registers. AVX-512 and Arm have 32 of them, and the others 16.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int RUN = 12;
#else
constexpr int RUN = 6;
#endif

// So many factors fill a lane, and one step multiplies them all. Sums are always float32.
template <class Factor> constexpr int IN_A_LANE = sizeof(float) / sizeof(Factor);

DEVICE void store_factors(float* target, Lanes values) { lanes_at(target) = values; }
DEVICE void add_products(Lanes& sums, Lanes weights, const float* value) { sums += weights * *value; }

#if MULTIPLIES_BFLOATS
DEVICE void store_factors(Bfloat* target, Lanes values) { store_rounded(target, values); }
DEVICE void add_products(Lanes& sums, Lanes weights, const Bfloat* values) {
    uint32 pair;
    memcpy(&pair, values, sizeof pair);
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(LaneBits{} + pair));
}
#else  // See has_bfloat16_vectors in kernels.py.
DEVICE void store_factors(Bfloat*, Lanes) { __builtin_trap(); }
DEVICE void add_products(Lanes&, Lanes, const Bfloat*) { __builtin_trap(); }
#endif

// Memory is idle during a product, so it fetches rows that are needed soon, a cache line of each at a time. Asking for
// all the lines at once would fill the core's queue, and stall the product.
template <int ROWS> class Lookahead {
    const float *next, *const end;
    const int64 row_step;

  public:
    DEVICE Lookahead(const float* start, int64 length, int64 row_step) : next(start), end(start + length), row_step(row_step) {}

    DEVICE void advance() {
        if (next >= end) return;
        UNROLL for (int row = 0; row < ROWS; ++row) __builtin_prefetch(next + row * row_step, 0, 2);
        next += 16;
    }
};

// ROWS rows of `depth` factors, which is whole VECTORs, times a matrix that is packed as `_in_panels` does it.
// `take(row, column, sums)` gets each vector of the result.
template <int ROWS, class Factor, class Ahead, class Take>
DEVICE void multiply(const Factor* rows, const Factor* matrix, int depth, int outputs, Ahead& inputs_ahead, Ahead& outputs_ahead, Take take) {
    for (int column = 0; column < outputs; column += 2 * LANES) {
        const float* weights = reinterpret_cast<const float*>(matrix + column / PANEL * PANEL * depth) + column % PANEL;
        Lanes sums[ROWS][2] = {};
        ROLLED for (int first = 0; first < depth; first += VECTOR) {
            inputs_ahead.advance(), outputs_ahead.advance();
            ROLLED for (int i = first; i < first + VECTOR; i += IN_A_LANE<Factor>, weights += PANEL) {
                const Lanes low = lanes_at(weights), high = lanes_at(weights + LANES);
                UNROLL for (int row = 0; row < ROWS; ++row) {
                    const Factor* values = rows + (int64(row) * depth + i);
                    add_products(sums[row][0], low, values), add_products(sums[row][1], high, values);
                }
            }
        }
        UNROLL for (int row = 0; row < ROWS; ++row) take(row, column, sums[row][0]), take(row, column + LANES, sums[row][1]);
    }
}
