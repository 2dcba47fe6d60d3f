// One direction of AdaptiveWeightInterpolation: a source's match, and its footprint.
#pragma once

#include "common/landing.h"

constexpr double OUTSIDE_ROOT = 0.01;  // The root of the confidence of a pixel that does not land inside.

// Compares each pixel's 3x3 window with the window where its full flow lands in the other image.
template <class T> struct Match {
    typedef Wide<T> W;
    const T *own, *other;
    const W* flow;
    double error_scale;
    Shape shape;

    struct Windows {
        W own[3][3][LANES], other[4][4][LANES];

        DEVICE W difference(const Landing<W>& landing, int m, int n, int lane) const {
            const W alpha = landing.alpha[lane], beta = landing.beta[lane];
            const W top = (1 - alpha) * other[m][n][lane] + alpha * other[m][n + 1][lane];
            const W bottom = (1 - alpha) * other[m + 1][n][lane] + alpha * other[m + 1][n + 1][lane];
            return own[m][n][lane] - ((1 - beta) * top + beta * bottom);
        }
        DEVICE W sign(const Landing<W>& landing, int m, int n, int lane) const {
            const W value = difference(landing, m, n, lane);
            return value > 0 ? W(1) : value < 0 ? W(-1) : W(0);
        }
    };

    DEVICE int at(const Run& run, int64 planes, int plane) const { return run.start(shape, planes, plane); }
    DEVICE int plane_of(const Run& run, int channel) const { return run.plane_start(shape, shape.channels, channel); }
    DEVICE Landing<W> land(const Run& run, W scale) const {
        return Landing<W>(run, shape, flow + at(run, 2, 0), scale, Inside<W>(shape));
    }
    // How much the confidence's root falls for each unit of absolute difference.
    DEVICE W gain() const { return 1 / (W(9 * int(shape.channels)) * W(error_scale)); }

    DEVICE void read(const Run& run, const Landing<W>& still, const Landing<W>& landing, int channel,
                     Windows& windows) const {
        const int plane = plane_of(run, channel);
        CUDA_UNROLL for (int tap = 0; tap < 9; ++tap)
            still.gather(own + plane, tap / 3 - 1, tap % 3 - 1, windows.own[tap / 3][tap % 3]);
        CUDA_UNROLL for (int tap = 0; tap < 16; ++tap)
            landing.gather(other + plane, tap / 4 - 1, tap % 4 - 1, windows.other[tap / 4][tap % 4]);
    }
};

// The 4x4 footprint of a source, which lands at `time` times its flow.
template <class W> struct Footprint {
    double time, sigma;
    int64 clamped;

    DEVICE W curvature() const { return 1 / (2 * W(sigma) * W(sigma)); }
    DEVICE W lowest() const { return clamped ? W(0) : -infinity<W>(); }

    // The root of the weight G at the given offset from the landing pixel.
    DEVICE void roots(const Run& run, const Landing<W>& landing, int down, int right, W* values) const {
        const W scale = curvature(), least = lowest();
        FOR_LANES(lane, run) {
            const W dx = landing.alpha[lane] - W(right), dy = landing.beta[lane] - W(down);
            values[lane] = greater(1 - (dx * dx + dy * dy) * scale, least);
        }
    }
};
