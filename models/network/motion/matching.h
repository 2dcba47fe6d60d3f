// MatchFeatures on tensor cores. A warp multiplies 16 cells of a row with 24 cells of each of some of the other item's rows.
#pragma once

#include "motion/update.h"
#include "blocks/tensor_cores.h"

template <class T> struct MatchInWarps {
    const T *own_of_first, *own_of_second, *others;
    Size size;
    BlockInput<T> input;
    int64 rows_each;  // 1, or MATCH_ROWS

    // This lane's four channels of two chunks, or zeros outside the picture. A branch would make each load wait for the last.
    DEVICE uint2 words(const T* features, int chunk, int x, int y) const {
        const uint32 mask = -uint32((uint32(x) < uint32(size.width)) & (uint32(y) < uint32(size.height)));
        const T* vector = features + 8 * ((chunk + threadIdx.x % 4 / 2) * size.cells() + size.clamped(x, y));
        const uint2 both = __ldg(reinterpret_cast<const uint2*>(vector) + threadIdx.x % 2);
        return {both.x & mask, both.y & mask};
    }

    // Four lanes hold a cell's products with two runs of eight cells. The first run starts `offset` before its window.
    DEVICE void write(int cell, bool is_inside, int row, uint32 first_run, uint32 second_run, int offset) const {
        const int pair = threadIdx.x % 4, from = offset + 2 * pair;
        const uint32 low = 2 * pair >= offset ? first_run : second_run, high = 2 * pair + 1 >= offset ? first_run : second_run;
        const uint32 wanted = __byte_perm(low, high, 0x7610);
        const uint32 before = __shfl_sync(~0u, wanted, from / 2 % 4, 4), after = __shfl_sync(~0u, wanted, (from + 1) / 2 % 4, 4);
        const uint32 matches = from % 2 ? __byte_perm(before, after, 0x5432) : before;
        const uint32 scale = float16(2.0f / FEATURES).bits * (pair < 3 ? 0x10001 : 1);  // The eighth place is padding.
        if (is_inside) reinterpret_cast<uint32*>(input.at(cell, MATCHES_AT + 8 * row))[pair] = multiply_words(matches, scale);
    }

    DEVICE void operator()(int thread, int y, int z) const {
        const int item = rows_each == 1 ? z / MATCH_ROWS : z, first_row = rows_each == 1 ? z % MATCH_ROWS : 0, place = thread % WARP / 4;
        const int x = thread / WARP * 16 + place, cell = item * size.cells() + size.at(x, y), offset = place + 4 - MATCH_RADIUS;
        const T *own = item ? own_of_second : own_of_first, *other = others + item * FEATURES * size.cells();
        Operand cells[CHUNKS / 2];
        UNROLL for (int step = 0; step < CHUNKS / 2; ++step) {
            const uint2 upper = words(own, 2 * step, x, y), lower = words(own, 2 * step, x + 8, y);
            cells[step] = {upper.x, lower.x, upper.y, lower.y};
        }
        _Pragma("unroll 1") for (int row = first_row; row < first_row + int(rows_each); ++row) {
            Product runs[3] = {};
            UNROLL for (int step = 0; step < CHUNKS / 2; ++step)
                UNROLL for (int run = 0; run < 3; ++run) {
                    const uint2 near = words(other, 2 * step, x + 8 * run - 4, y + row - MATCH_RADIUS);
                    multiply_add(runs[run], cells[step], near.x, near.y);
                }
            write(cell, x < int(size.width), row, runs[0].upper, runs[1].upper, offset);
            write(cell + 8, x + 8 < int(size.width), row, runs[1].lower, runs[2].lower, offset);
        }
    }
};
FUSED_KERNEL(match_in_warps, MatchInWarps)
