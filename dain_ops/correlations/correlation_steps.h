// What the two sums of correlation_tiles.cu share. A block takes a tile of 32 columns and TILE_ROWS rows, and works in
// steps. While it sums one, the data of the next STAGES - 1 are on their way.
#pragma once

#include "common/blocks.h"

constexpr int TAPS = TAPS_Y * TAPS_X, COLUMNS = 32, ROW_QUADS = COLUMNS / 4;

extern __shared__ Quad<float> shared_quads[];

// The quads that one row of taps reaches, when BEFORE of the taps lie to the left.
template <int BEFORE> struct Reach {
    static constexpr int LEFT = (BEFORE + 3) / 4, QUADS = LEFT + 1 + (TAPS_X - 1 - BEFORE + 3) / 4;
    static constexpr int TILE_QUADS = QUADS + ROW_QUADS - 1;
    static DEVICE constexpr int start(int tap) { return 4 * LEFT + tap - BEFORE; }
};

// Runs load(step) and sum(step) for each step. A load may overwrite what was summed STAGES steps before it.
template <int STAGES, class Load, class Sum> DEVICE void pipeline(int steps, Load load, Sum sum) {
#pragma unroll 1
    for (int step = 1 - STAGES; step < steps; ++step) {
        if (step >= 0) await_copies<STAGES - 2>(), __syncthreads();
        if (step + STAGES - 1 < steps) load(step + STAGES - 1);
        end_copies();
        if (step >= 0) sum(step);
    }
}
