// What torch's convolutions lack (library.py).
#pragma once

#include "common/region.h"
#include "common/vectors.h"

// x counts the channels of a whole row.
template <class T> struct ClearOutside {
    Region region;
    T* cells;
    int64 width, channels;

    DEVICE void operator()(int x, int y, int) const {
        if (!region.has(x / int(channels), y)) cells[y * width * channels + x] = T(0.0f);
    }
};
FUSED_KERNEL(clear_outside, ClearOutside)
