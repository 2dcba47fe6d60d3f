// Tone curves that bring both frames to the light at time t (plain.py).
#pragma once

#include "common/frames.h"

// A curve for each frame and colour, and then 1 if they are to be used.
struct Light {
    static constexpr int VERDICT_AT = 2 * 3 * KNOTS;
    const float* curves;  // null for none

    DEVICE Light if_needed() const { return {curves && curves[VERDICT_AT] != 0 ? curves : nullptr}; }

    DEVICE Float4 even(Float4 colour, int side, float t) const {
        if (!curves) return colour;
        UNROLL for (int c = 0; c < 3; ++c) {
            const float place = clamp(colour[c], 0.0f, 1.0f) * (KNOTS - 1);
            const int knot = lesser(int(place), KNOTS - 2);
            const float* curve = curves + (3 * side + c) * KNOTS + knot;
            colour[c] += (side ? 1 - t : t) * mix(curve[0], curve[1], place - float(knot));
        }
        return colour;
    }
};

// The sums are a histogram for each frame and colour, and then these.
constexpr int LIGHT_SAMPLES_AT = 2 * 3 * LEVELS, ERROR_BEFORE_AT = LIGHT_SAMPLES_AT + 1, ERROR_AFTER_AT = LIGHT_SAMPLES_AT + 2;
constexpr float ERROR_UNIT = 1 << 20;

struct LightSamples {
    FramePair frames;
    const float* background;
    Size cells;
    int64 stride;

    // Sample (x, y) and its match. Returns whether both are in view and opaque.
    DEVICE bool read(Float4 (&ends)[2], int x, int y) const {
        x *= int(stride), y *= int(stride);
        const float* flow = background + 2 * cells.at(x, y);
        const float column = rintf(CELL * (x + flow[0]) + CELL / 2), row = rintf(CELL * (y + flow[1]) + CELL / 2);
        if (!frames.size.holds(column, row)) return false;
        ends[0] = pixel(frames.first, frames.size.at(CELL * x + CELL / 2, CELL * y + CELL / 2));
        ends[1] = pixel(frames.second, frames.size.at(int(column), int(row)));
        UNROLL for (int i = 0; i < 6; ++i) ends[i / 3][i % 3] = clamp(ends[i / 3][i % 3], 0.0f, 1.0f);
        return ends[0][3] > 0.99f && ends[1][3] > 0.99f;
    }
};

template <class T> struct CountLevels {
    LightSamples samples;
    int64* sums;

    DEVICE void operator()(int x, int y, int) const {
        Float4 ends[2];
        if (!samples.read(ends, x, y)) return;
        UNROLL for (int i = 0; i < 6; ++i) accumulate(sums + i * LEVELS + int(ends[i / 3][i % 3] * (LEVELS - 1) + 0.5f), 1);
        accumulate(sums + LIGHT_SAMPLES_AT, 1);
    }
};
FUSED_KERNEL(count_levels, CountLevels)

template <class T> struct FindQuantiles {
    const int64* sums;
    float* quantiles;

    DEVICE void operator()(int k, int histogram, int) const {
        const int64* counts = sums + histogram * LEVELS;
        const float rank = float(sums[LIGHT_SAMPLES_AT]) * (k + 0.5f) / QUANTILES;
        int level = 0, below = 0, total = 0;
        for (int first = 0; first < LEVELS; first += 16)
            UNROLL for (int i = first; i < first + 16; ++i)
                if (total += int(counts[i]); float(total) < rank) level = i + 1, below = total;
        const int count = int(counts[lesser(level, LEVELS - 1)]);
        quantiles[histogram * QUANTILES + k] = (level + 0.5f - (float(below + count) - rank) / float(greater(count, 1))) / (LEVELS - 1);
    }
};
FUSED_KERNEL(find_quantiles, FindQuantiles)

// The spread of the other frame's levels over that of this one's.
DEVICE float contrast_ratio(const float* quantiles, int histogram) {
    const float *own = quantiles + histogram * QUANTILES, *other = quantiles + (histogram + 3) % 6 * QUANTILES;
    return greater(other[QUANTILES - 1] - other[0], 1 / 255.0f) / greater(own[QUANTILES - 1] - own[0], 1 / 255.0f);
}

template <class T> struct FitCurves {
    const float* quantiles;
    float* curves;

    DEVICE void operator()(int index, int histogram, int) const {
        const float *own = quantiles + histogram * QUANTILES, *other = quantiles + (histogram + 3) % 6 * QUANTILES;
        const float knot = float(index) / (KNOTS - 1);
        int above = 0;
        UNROLL for (int k = 0; k < QUANTILES; ++k) above += own[k] <= knot;
        const int low = greater(above - 1, 0), high = lesser(above, QUANTILES - 1);
        const float slope = low == high ? contrast_ratio(quantiles, histogram) : (other[high] - other[low]) / greater(own[high] - own[low], 1e-6f);
        curves[histogram * KNOTS + index] = clamp(other[low] + slope * (knot - own[low]), 0.0f, 1.0f) - knot;
    }
};
FUSED_KERNEL(fit_curves, FitCurves)

template <class T> struct SumLightErrors {
    LightSamples samples;
    Light light;
    int64* sums;

    DEVICE void operator()(int x, int y, int) const {
        Float4 ends[2];
        if (!samples.read(ends, x, y)) return;
        accumulate(sums + ERROR_BEFORE_AT, int(ERROR_UNIT * distance3(ends[0], ends[1])));
        accumulate(sums + ERROR_AFTER_AT, int(ERROR_UNIT * distance3(light.even(ends[0], 0, 0.5f), light.even(ends[1], 1, 0.5f))));
    }
};
FUSED_KERNEL(sum_light_errors, SumLightErrors)

template <class T> struct JudgeCurves {
    const int64* sums;
    const float* quantiles;
    float* curves;

    DEVICE void operator()(int, int, int) const {
        const float count = float(sums[LIGHT_SAMPLES_AT]), unit = ERROR_UNIT * greater(3 * count, 1.0f);
        const float before = float(sums[ERROR_BEFORE_AT]) / unit, after = float(sums[ERROR_AFTER_AT]) / unit;
        bool is_needed = count >= FEWEST_LIGHT_SAMPLES && after < MOST_LIGHT_ERROR_LEFT * before && before - after > LEAST_LIGHT_GAIN;
        UNROLL for (int i = 0; i < 6; ++i) is_needed &= contrast_ratio(quantiles, i) < MOST_CONTRAST_RATIO;
        curves[Light::VERDICT_AT] = is_needed;
    }
};
FUSED_KERNEL(judge_curves, JudgeCurves)
