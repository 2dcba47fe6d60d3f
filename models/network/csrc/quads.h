// What the blocks at a quarter and at half the size see of the warped frames (pixels.py).
#pragma once

#include "csrc/paths.h"

static_assert(QUAD_CLUES == 32 && DEPARTURE_CLUES == 2 && HOLDING_CLUES == 8, "layout.py has changed");
static_assert(HALF_INPUTS == QUAD_CLUES + QUARTER_MEMORY + LOCAL_CLUES + DEPARTURE_CLUES, "holding clues follow with no gap");

template <class Pixels> struct PairOf {
    const Pixels *first, *second;
    Size size;

    DEVICE PairOf item(int z) const { return {first + 4 * size.before(z), second + 4 * size.before(z), size}; }  // of floats
};
typedef PairOf<float> FramePair;

struct Haar {
    Float4 mean, slope_x, slope_y, twist;

    DEVICE Haar(const Float4 (&p)[4])
        : mean((p[0] + p[1] + p[2] + p[3]) * 0.25f), slope_x((p[1] - p[0] + p[3] - p[2]) * 0.5f),
          slope_y((p[2] - p[0] + p[3] - p[1]) * 0.5f), twist((p[0] - p[1] - p[2] + p[3]) * 0.5f) {}
};

DEVICE void put3(float* target, Float4 v) { UNROLL for (int c = 0; c < 3; ++c) target[c] = v[c]; }
DEVICE float distance3(Float4 a, Float4 b) { return fabsf(a[0] - b[0]) + fabsf(a[1] - b[1]) + fabsf(a[2] - b[2]); }

// Warps the 2x2 pixels of quad (x, y) along paths that are SPACING pixels apart, and describes them.
template <int SPACING>
DEVICE void quad_clues(float (&clues)[QUAD_CLUES], float (&departure)[2], FramePair frames, Paths paths, int x, int y, float t) {
    Float4 means[4], changes[4];
    departure[0] = departure[1] = 0;
    UNROLL for (int i = 0; i < 4; ++i) {
        const int column = 2 * x + i % 2, row = 2 * y + i / 2, here = frames.size.at(column, row);
        const Float4 flow = flows(upsampling<SPACING>(paths.size, column, row).four(paths.velocities), t);
        const Float4 colour0 = visible_colour(Bilinear(frames.size, column + flow[0], row + flow[1]).four(frames.first));
        const Float4 colour1 = visible_colour(Bilinear(frames.size, column + flow[2], row + flow[3]).four(frames.second));
        means[i] = (colour0 + colour1) * 0.5f;
        changes[i] = colour1 - colour0;
        const Float4 still0 = pixel(frames.first, here), still1 = pixel(frames.second, here);
        const Float4 fade = visible_colour(mix(still0, still1, t));
        clues[28 + i] = alike(still0, still1);
        departure[0] += distance3(colour0, fade);
        departure[1] += distance3(colour1, fade);
    }
    const Haar picture(means), change(changes);
    const Float4 details[7] = {picture.slope_x, picture.slope_y, picture.twist, change.mean,
                               change.slope_x,  change.slope_y,  change.twist};
    put3(clues, picture.mean * 2.0f);
    UNROLL for (int i = 0; i < 7; ++i) put3(clues + 3 + 3 * i, squash(details[i] * 16.0f));
    const float xx = dot3(picture.slope_x, picture.slope_x), yy = dot3(picture.slope_y, picture.slope_y);
    const float scale = inverse(xx + yy + dot3(change.mean, change.mean) / 4 + 1e-4f);
    clues[24] = 2 * dot3(picture.slope_x, change.mean) * scale;
    clues[25] = 2 * dot3(picture.slope_y, change.mean) * scale;
    clues[26] = xx * scale;
    clues[27] = yy * scale;
}

template <class T> struct QuarterQuads {
    FramePair frames;
    const float* time;
    Paths paths;
    BlockInput<T> input;

    DEVICE void operator()(int x, int y, int) const {
        float clues[QUAD_CLUES], unused[2];
        quad_clues<4>(clues, unused, frames, paths, x, y, *time);
        input.write(paths.size.at(x / 2, y / 2), (2 * (y % 2) + x % 2) * QUAD_CLUES, clues);
    }
};
FUSED_KERNEL(quarter_quads, QuarterQuads)

template <class T> struct HalfInput {
    FramePair frames;
    const T* prediction;
    const float* bias;
    const float* time;
    Paths paths;
    int64 holding;
    BlockInput<T> input;

    DEVICE void write_holding_clues(int x, int y) const {
        float clues[HOLDING_CLUES];
        UNROLL for (int i = 0; i < 4; ++i) {
            const int here = frames.size.at(2 * x + i % 2, 2 * y + i / 2);
            const Float4 still0 = pixel(frames.first, here), still1 = pixel(frames.second, here);
            const Float4 nearer = visible_colour(*time <= 0.5f ? still0 : still1);
            clues[i] = squash(16 * change(still0, still1)) / 2;
            clues[4 + i] = nearer[0] + nearer[1] + nearer[2];
        }
        input.write(paths.size.at(x, y), HALF_INPUTS, clues);
    }

    DEVICE void operator()(int x, int y, int) const {
        if (holding) write_holding_clues(x, y);
        float clues[QUAD_CLUES], departure[2], values[QUARTER_OUTPUTS], rest[HALF_INPUTS - QUAD_CLUES];
        quad_clues<2>(clues, departure, frames, paths, x, y, *time);
        input.write(paths.size.at(x, y), 0, clues);
        load_finer_prediction(values, prediction, bias, paths.size, x, y);
        UNROLL for (int i = 0; i < QUARTER_MEMORY; ++i) rest[i] = values[REFINEMENT_CHANNELS + i];
        local_clues<2>(rest + QUARTER_MEMORY, paths, x, y, *time);
        UNROLL for (int i = 0; i < DEPARTURE_CLUES; ++i) rest[QUARTER_MEMORY + LOCAL_CLUES + i] = squash(departure[i]);
        input.write(paths.size.at(x, y), QUAD_CLUES, rest);
    }
};
FUSED_KERNEL(half_input, HalfInput)
