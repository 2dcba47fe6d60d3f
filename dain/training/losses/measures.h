// The full-size terms of the loss (measures.py).
#pragma once

#include "kernel.h"

// Each thread sums every `lanes`-th error, and leaves their slopes for the backward pass.
template <class T> struct Charbonnier {
    const T *result, *truth;
    T *slopes, *sums;
    int64 count, lanes;
    double floor;

    DEVICE void operator()(int lane, int, int) const {
        T total = 0;
        for (int64 i = lane; i < count; i += lanes) {
            const T error = result[i] - truth[i], distance = sqrt(error * error + T(floor));
            slopes[i] = error / distance;
            total += distance;
        }
        sums[lane] = total;
    }
};
GRID_KERNEL(charbonnier, Charbonnier)

// A margin of -1 leaves out the border. A margin of 1 reads zeros beyond it, which is the transpose of that.
template <class T> struct Laplacian {
    const T* source;
    T* target;
    int64 width, height, margin;

    DEVICE void operator()(int x, int y, int z) const {
        const int column = x - int(margin), row = y - int(margin);
        const T* plane = source + z * height * width;
        const T around = at(plane, column, row - 1) + at(plane, column, row + 1) + at(plane, column - 1, row) + at(plane, column + 1, row);
        target[(z * (height + 2 * margin) + y) * (width + 2 * margin) + x] = around - 4 * at(plane, column, row);
    }

    DEVICE T at(const T* plane, int x, int y) const {
        return uint32(x) < uint32(width) && uint32(y) < uint32(height) ? plane[y * int(width) + x] : T(0);
    }
};
GRID_KERNEL(laplacian, Laplacian)
