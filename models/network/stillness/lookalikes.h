// Takes the moving things that only look still out of the overlays (lookalikes.py).
#pragma once

#include "stillness/changes.h"

template <class Pixels> struct DropLookalikes {
    PairOf<Pixels> frames;
    const float* state;
    Size cells;
    SparseMask overlays;

    DEVICE Float4 flow_at(int x, int y, int side) const {
        const int spacing = int(frames.size.width) / int(cells.width);
        return load4(state + STATE_CHANNELS * (cells.before(side) + cells.at(x / spacing, y / spacing))) * float(spacing);
    }

    DEVICE float error_at(int x, int y, int side) const {
        const Size size = frames.size;
        const int column = clamp(x, 0, int(size.width) - 1), row = clamp(y, 0, int(size.height) - 1);
        const Float4 flow = flow_at(column, row, side);
        const Float4 found = sample_frame(side ? frames.first : frames.second, size, column + flow[0], row + flow[1]);
        const float error = change(pixel(side ? frames.second : frames.first, size.at(column, row)), found);
        return size.outside(column + flow[0], row + flow[1]) > 0 ? 0 : error;
    }

    DEVICE int vote(int x, int y, int side) const {
        const Float4 own = flow_at(x, y, side);
        if (frames.size.outside(x + own[0], y + own[1]) > 0) return 0;
        bool follows = greater(fabsf(own[0]), fabsf(own[1])) > SLOWEST_LOOKALIKE;
        ROLLED for (int down = -LOOKALIKE_SAMPLES; follows && down <= LOOKALIKE_SAMPLES; ++down)
            UNROLL for (int across = -LOOKALIKE_SAMPLES; across <= LOOKALIKE_SAMPLES; ++across)
                follows &= error_at(x + LOOKALIKE_STEP * across, y + LOOKALIKE_STEP * down, side) < FOLLOWS_FLOW_WITHIN;
        return follows ? 1 : -3;
    }

    DEVICE void operator()(int x, int y, int) const {
        overlays.keep(x, y, [&](int column, int row) { return vote(column, row, 0) + vote(column, row, 1) <= 0; });
    }
};
FRAME_KERNEL(drop_lookalikes, DropLookalikes)
