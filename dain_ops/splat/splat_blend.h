// How splat_tiles.cu makes a picture of both directions' sums.
#pragma once

#include "splat/splat_sides.h"

// Mix, Blend and BlendBackward of splat.cpp, as one direction sees them, with all of a pixel's loads in flight at once.
struct Blending {
    const float* sums;
    double epsilon;
    int64 training;
};

struct Mix {
    static constexpr int Q = CHANNELS, R = CHANNELS + 1;
    float sums[2][SUM_PLANES], gains[2], omegas[2], colour_scales[2], epsilon, inverse_total;  // Its own come first.

    template <class T> DEVICE Mix(const Blending& blending, const Directions<T>& both, int side, int item, int pixel) {
        epsilon = float(blending.epsilon);
        UNROLL for (int s = 0; s < 2; ++s) {
            both.template planes<SUM_PLANES>(blending.sums, side ^ s, item)(pixel, sums[s]);
            gains[s] = 2 * float(both.footprint(side ^ s ^ 1).time);
            omegas[s] = gains[s] * sums[s][Q] * inverse(sums[s][R]), colour_scales[s] = inverse(sums[s][Q]);
        }
        const float total = omegas[0] + omegas[1];
        inverse_total = !blending.training && total <= float(10 * blending.epsilon) ? 0 : inverse(total);
    }

    DEVICE float inverse(float sum) const { return quick_inverse(sum + epsilon); }

    DEVICE float colour(int c) const {
        const float sum = sums[0][c] * colour_scales[0] * omegas[0] + sums[1][c] * colour_scales[1] * omegas[1];
        return inverse_total == 0 ? 0 : sum * inverse_total;
    }

    DEVICE void differentiate(const float* grads, float* grad_sums) const {
        float dots[2] = {};
        UNROLL for (int c = 0; c < CHANNELS; ++c) {
            UNROLL for (int s = 0; s < 2; ++s) dots[s] += grads[c] * inverse_total * colour_scales[s] * sums[s][c];
            grad_sums[c] = grads[c] * inverse_total * colour_scales[0] * omegas[0];
        }
        const float lead = (dots[0] - dots[1]) * omegas[1];
        const float grad_ratio = (lead + dots[0] * epsilon) * inverse_total * inverse(sums[0][R]);
        grad_sums[Q] = grad_ratio * gains[0] - dots[0] * omegas[0] * colour_scales[0];
        grad_sums[R] = -grad_ratio * omegas[0];
    }
};

template <class T> struct Blend {
    T* result;
    Blending blending;
    Directions<T> both;

    DEVICE void operator()(const Run& run) const {
        const Mix mix(blending, both, 0, run.z, run.pixel(both.shape()));
        UNROLL for (int c = 0; c < CHANNELS; ++c) result[uint32(run.start(both.shape(), CHANNELS, c))] = mix.colour(c);
    }
};
LANE_KERNEL(splat_blend, Blend)
