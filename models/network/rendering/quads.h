// What the blocks at a quarter and at half the size see of the warped frames (pixels.py).
#pragma once

#include "paths/paths.h"
#include "rendering/unwarped.h"
#include "stillness/changes.h"

static_assert(QUAD_INPUTS == 32 && DEPARTURE_INPUTS == 2 && HOLDING_INPUTS == 8, "layout.py has changed");
static_assert(HALF_INPUTS == QUAD_INPUTS + QUARTER_HIDDEN + BLEND_INPUTS + DEPARTURE_INPUTS, "holding inputs follow with no gap");

struct Haar {
    Float4 mean, slope_x, slope_y, twist;

    DEVICE Haar(const Float4 (&p)[4])
        : mean((p[0] + p[1] + p[2] + p[3]) * 0.25f), slope_x((p[1] - p[0] + p[3] - p[2]) * 0.5f),
          slope_y((p[2] - p[0] + p[3] - p[1]) * 0.5f), twist((p[0] - p[1] - p[2] + p[3]) * 0.5f) {}
};

DEVICE void put3(float* target, Float4 v) { UNROLL for (int c = 0; c < 3; ++c) target[c] = v[c]; }

// What the blocks see of one quad. Each takes the parts that it needs.
struct QuadInputs {
    float warped[QUAD_INPUTS], departure[DEPARTURE_INPUTS], holding[HOLDING_INPUTS];
};

// Warps the 2x2 pixels of quad (x, y) along paths that are SPACING pixels apart, and describes them.
template <int SPACING> DEVICE QuadInputs describe_quad(FramePair frames, Conditions conditions, Paths paths, int x, int y, float t) {
    QuadInputs quad = {};
    float* inputs = quad.warped;
    const Light light = conditions.light;
    const Float4 overlay_flow = conditions.overlay.at(2 * x, 2 * y, t);
    Float4 means[4], changes[4];
    UNROLL for (int i = 0; i < 4; ++i) {
        const int column = 2 * x + i % 2, row = 2 * y + i / 2;
        const Float4 flow = flows(upsampling<SPACING>(paths.size, column, row).four(paths.velocities), t);
        const Float4 colour0 = visible_colour(light.even(sample_frame(frames.first, frames.size, column + flow[0], row + flow[1]), 0, t));
        const Float4 colour1 = visible_colour(light.even(sample_frame(frames.second, frames.size, column + flow[2], row + flow[3]), 1, t));
        means[i] = (colour0 + colour1) * 0.5f;
        changes[i] = colour1 - colour0;
        const Unwarped<false> still(frames, light, overlay_flow, column, row, t);
        const Float4 fade = visible_colour(mix(still.first, still.second, t)), nearer = visible_colour(t <= 0.5f ? still.first : still.second);
        inputs[28 + i] = alike(still.first, still.second);
        quad.departure[0] += distance3(colour0, fade);
        quad.departure[1] += distance3(colour1, fade);
        quad.holding[i] = squash(16 * change(still.first, still.second)) / 2;
        quad.holding[4 + i] = nearer[0] + nearer[1] + nearer[2];
    }
    UNROLL for (int i = 0; i < DEPARTURE_INPUTS; ++i) quad.departure[i] = squash(quad.departure[i]);
    const Haar picture(means), change(changes);
    const Float4 details[7] = {picture.slope_x, picture.slope_y, picture.twist, change.mean,
                               change.slope_x,  change.slope_y,  change.twist};
    put3(inputs, picture.mean * 2.0f);
    UNROLL for (int i = 0; i < 7; ++i) put3(inputs + 3 + 3 * i, squash(details[i] * 16.0f));
    const float xx = dot3(picture.slope_x, picture.slope_x), yy = dot3(picture.slope_y, picture.slope_y);
    const float scale = inverse(xx + yy + dot3(change.mean, change.mean) / 4 + 1e-4f);
    inputs[24] = 2 * dot3(picture.slope_x, change.mean) * scale;
    inputs[25] = 2 * dot3(picture.slope_y, change.mean) * scale;
    inputs[26] = xx * scale;
    inputs[27] = yy * scale;
    return quad;
}

template <class T> struct QuarterQuads {
    FramePair frames;
    Conditions conditions;
    const float* time;
    Paths paths;
    BlockInput<T> input;

    DEVICE void operator()(int x, int y, int) const {
        const QuadInputs quad = describe_quad<4>(frames, conditions.item(0), paths, x, y, *time);
        input.write(paths.size.at(x / 2, y / 2), (2 * (y % 2) + x % 2) * QUAD_INPUTS, quad.warped);
    }
};
FUSED_KERNEL(quarter_quads, QuarterQuads)

template <class T> struct HalfInput {
    FramePair frames;
    Conditions conditions;
    const T* prediction;
    const float* bias;
    const float* time;
    Paths paths;
    int64 holding;
    BlockInput<T> input;

    DEVICE void operator()(int x, int y, int) const {
        const QuadInputs quad = describe_quad<2>(frames, conditions.item(0), paths, x, y, *time);
        input.write(paths.size.at(x, y), 0, quad.warped);
        if (holding) input.write(paths.size.at(x, y), HALF_INPUTS, quad.holding);
        float values[QUARTER_OUTPUTS], rest[HALF_INPUTS - QUAD_INPUTS];
        load_finer_prediction(values, prediction, bias, paths.size, x, y);
        UNROLL for (int i = 0; i < QUARTER_HIDDEN; ++i) rest[i] = values[REFINEMENT_CHANNELS + i];
        blend_inputs<2>(rest + QUARTER_HIDDEN, paths, x, y, *time);
        UNROLL for (int i = 0; i < DEPARTURE_INPUTS; ++i) rest[QUARTER_HIDDEN + BLEND_INPUTS + i] = quad.departure[i];
        input.write(paths.size.at(x, y), QUAD_INPUTS, rest);
    }
};
FUSED_KERNEL(half_input, HalfInput)
