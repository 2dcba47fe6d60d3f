// Curved paths from four frames (curves.py, and `bend` in plain.py).
#pragma once

#include "paths/paths.h"

struct Window {
    const float* time;
    const float* intervals;  // to the frame before the pair and to the one after; 0 where there is none
    Paths projected;

    DEVICE float squared_speed(int x, int y) const {
        const Float4 both = projected.at(x, y);
        const float u = (both[0] + both[2]) / 2, v = (both[1] + both[3]) / 2;
        return u * u + v * v;
    }
};

// The flow at a path's end, and by how many cells it fails its round trip.
struct Followed {
    float u, v, miss;

    DEVICE Followed(const float* there, const float* back, Size size, float x, float y) {
        const Float8 flow = Bilinear(size, x, y).eight(there);
        u = flow[0], v = flow[1];
        const Float8 trip = flow + Bilinear(size, x + u, y + v).eight(back);
        miss = sqrtf(trip[0] * trip[0] + trip[1] * trip[1]) + size.outside(x + u, y + v);
    }
};

// For each cell and each end of its path, four floats: half of the acceleration times its trust, and that trust.
template <class T> struct WeighBends {
    Window window;
    const float *before, *own, *after;  // the three pairs' states
    float* evidence;

    DEVICE void operator()(int x, int y, int end) const {
        const Size size = window.projected.size;
        float* target = evidence + 4 * (2 * size.at(x, y) + end);
        const float interval = window.intervals[end];
        if (interval == 0) return store(target, Float4{});
        const Float4 flow = flows(window.projected.at(x, y), *window.time) * (1.0f / CELL);
        const float end_x = x + (end ? flow[2] : flow[0]), end_y = y + (end ? flow[3] : flow[1]);
        const int inward = end * STATE_CHANNELS * size.cells(), outward = STATE_CHANNELS * size.cells() - inward;
        const float* neighbour = end ? after : before;
        const Followed inner(own + inward, own + outward, size, end_x, end_y);
        const Followed outer(neighbour + outward, neighbour + inward, size, end_x, end_y);
        const float miss = CELL * (inner.miss + outer.miss / interval);
        const float tolerance = TRUSTED_MISS * TRUSTED_MISS + TRUSTED_SHARE * TRUSTED_SHARE * window.squared_speed(x, y);
        const float trust = 1 / (1 + miss * miss / tolerance), scale = trust * CELL / (1 + interval);
        store(target, Float4{scale * (inner.u + outer.u / interval), scale * (inner.v + outer.v / interval), trust, 0});
    }
};
FUSED_KERNEL(weigh_bends, WeighBends)

template <class T> struct BendPaths {
    Window window;
    const float* evidence;
    Paths straight, bent;

    DEVICE Float4 half_acceleration(int x, int y, int end) const {
        Float4 mean = {};
        UNROLL for (int i = 0; i < 9; ++i)
            mean = mean + load4(evidence + 4 * (2 * bent.size.clamped(x + i % 3 - 1, y + i / 3 - 1) + end)) * (1.0f / 9);
        return mean * ((1 + DOUBT) / (mean[2] + DOUBT));
    }

    DEVICE void operator()(int x, int y, int) const {
        const float t = *window.time, before = window.intervals[0], after = window.intervals[1];
        const Float4 first = half_acceleration(x, y, 0), second = half_acceleration(x, y, 1);
        Float4 k = before > 0 && after > 0 ? mix(first, second, (t + before) / (1 + before + after)) : (first + second) * ONE_SIDED_GAIN;
        const float limit = LARGEST_BEND * LARGEST_BEND * window.squared_speed(x, y) / (k[0] * k[0] + k[1] * k[1] + 1e-6f);
        k = k * sqrtf(lesser(limit, 1.0f));
        const Float4 shift = k * (t * (1 - t) / CELL);
        const int column = int(clamp(x + rintf(shift[0]), 0.0f, float(int(bent.size.width) - 1)));
        const int row = int(clamp(y + rintf(shift[1]), 0.0f, float(int(bent.size.height) - 1)));
        const Float4 velocities = window.projected.at(column, row);
        straight.write(x, y, velocities, 0);
        bent.write(x, y, velocities + Float4{(t - 1) * k[0], (t - 1) * k[1], t * k[0], t * k[1]}, 0);
    }
};
FUSED_KERNEL(bend_paths, BendPaths)
