// The last step of a deterministic scatter: see sums.h.
#include "common/sums.h"

template <class T> struct FinishSums {
    Sums<Wide<T>> sums;
    int64 plane;

    DEVICE void operator()(int x, int, int z) const {
        const int index = z * int(plane) + x;
        sums.values[index] += Wide<T>(ldexp(double(sums.integers[index]), -sums.shift(index)));
    }
};
GRID_KERNEL(finish_sums, FinishSums)
