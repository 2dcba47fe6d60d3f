// The flow of whatever surrounds each cell (background.py).
#pragma once

#include "common/sampling.h"

DEVICE Float4 median(Float4 a, Float4 b, Float4 c, Float4 d, Float4 e) {
    const Float4 low = highest(lowest(a, b), lowest(c, d)), high = lowest(highest(a, b), highest(c, d));
    return highest(lowest(low, high), lowest(highest(low, high), e));
}

template <class T> struct FindBackground {
    const float* state;  // of the finest level, as the level above left it
    Size size;
    float* background;  // (2, rows, columns, 2)

    DEVICE void operator()(int x, int y, int direction) const {
        Float4 rows[5];
        UNROLL for (int j = 0; j < 5; ++j) {
            Float4 row[5];
            UNROLL for (int i = 0; i < 5; ++i)
                row[i] = load4(state + STATE_CHANNELS * (size.before(direction) + size.clamped(x + 2 * i - 4, y + 2 * j - 4)));
            rows[j] = median(row[0], row[1], row[2], row[3], row[4]);
        }
        const Float4 flow = median(rows[0], rows[1], rows[2], rows[3], rows[4]);
        UNROLL for (int axis = 0; axis < 2; ++axis) background[2 * (size.before(direction) + size.at(x, y)) + axis] = flow[axis];
    }
};
FUSED_KERNEL(find_background, FindBackground)
