// What the blocks at a quarter and at half the size see of the warped frames (pixels.py).
#pragma once

#include "common/region.h"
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
    float warped[QUAD_INPUTS], departure[DEPARTURE_INPUTS], holding[HOLDING_INPUTS], difference, detail;
};

// The flows of the 2x2 pixels of quad (x, y), from paths that are SPACING pixels apart. They share their loads.
template <int SPACING> DEVICE void quad_flows(Float4 (&found)[4], Paths paths, int x, int y, float t) {
    static_assert(SPACING == 2 || SPACING == 4, "a quad's pixels lie between three cells, or between the same two");
    constexpr int STEP = SPACING == 2;
    const int left = (2 * x + SPACING / 2) / SPACING - 1, top = (2 * y + SPACING / 2) / SPACING - 1;
    const auto along = [](int quad, int i) { return (int(uint32(2 * quad + i + SPACING / 2) % SPACING) + 0.5f) * (1.0f / SPACING); };
    Float4 rows[2 + STEP][2];
    UNROLL for (int j = 0; j < 2 + STEP; ++j)
        UNROLL for (int i = 0; i < 2; ++i)
            rows[j][i] = mix(paths.at(left + STEP * i, top + j), paths.at(left + STEP * i + 1, top + j), along(x, i));
    UNROLL for (int j = 0; j < 2; ++j)
        UNROLL for (int i = 0; i < 2; ++i) found[2 * j + i] = flows(mix(rows[STEP * j][i], rows[STEP * j + 1][i], along(y, j)), t);
}

// Bilinear samples of both frames. Those have whole cells, so two pixels of two rows are always there.
DEVICE Colours sample_both(FramePair frames, Float4 landing) {
    const Float4 last = for_both_frames(frames.size.width, frames.size.height) - 1.0f, place = lowest(highest(landing, Float4{}), last);
    const Int4 corner = truncated(lowest(place, last - 1.0f));
    const Float4 along = place - as_floats(corner);
    const auto sample = [&](const float* frame, int lane) {
        const float* top = frame + 4 * int64(frames.size.at(corner[lane], corner[lane + 1]));
        const Float8 pixels = mix(load8(top), load8(top + 4 * frames.size.width), along[lane + 1]);
        return mix(low_half(pixels), high_half(pixels), along[lane]);
    };
    return {sample(frames.first, 0), sample(frames.second, 2)};
}

// Warps the 2x2 pixels of quad (x, y) along paths that are SPACING pixels apart, and describes them.
template <int SPACING> DEVICE QuadInputs describe_quad(FramePair frames, Conditions conditions, Paths paths, int x, int y, float t) {
    QuadInputs quad = {};
    float* inputs = quad.warped;
    const Light light = conditions.light;
    const Float4 overlay_flow = conditions.overlay.at(2 * x, 2 * y, t);
    Float4 flow[4], means[4], changes[4];
    quad_flows<SPACING>(flow, paths, x, y, t);
    Colours warped[4];  // They come first, with no branch among them, so that their loads overlap.
    UNROLL for (int i = 0; i < 4; ++i) warped[i] = sample_both(frames, for_both_frames(2 * x + i % 2, 2 * y + i / 2) + flow[i]);
    if (light.curves) UNROLL for (int i = 0; i < 4; ++i) warped[i] = warped[i].in_even_light(light, t);
    UNROLL for (int i = 0; i < 4; ++i) {
        const int column = 2 * x + i % 2, row = 2 * y + i / 2;
        const Float4 colour0 = visible_colour(warped[i].first), colour1 = visible_colour(warped[i].second);
        means[i] = (colour0 + colour1) * 0.5f;
        changes[i] = colour1 - colour0;
        const Colours still = unwarped<false>(frames, light, overlay_flow, column, row, t);
        const Float4 fade = visible_colour(mix(still.first, still.second, t)), nearest = visible_colour(t <= 0.5f ? still.first : still.second);
        inputs[28 + i] = alike(still.first, still.second);
        quad.departure[0] += distance3(colour0, fade);
        quad.departure[1] += distance3(colour1, fade);
        quad.holding[i] = squash(16 * change(still.first, still.second)) / 2;
        quad.holding[4 + i] = nearest[0] + nearest[1] + nearest[2];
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
    // `compare_quads` in skipping.py
    Float4 differences;
    UNROLL for (int i = 0; i < 4; ++i) differences[i] = largest3(absolute(changes[i]));
    const float mean_difference = (differences[0] + differences[1] + differences[2] + differences[3]) / 4;
    quad.difference = any_above(differences, CLASHES_FROM) ? CLASH : mean_difference;
    quad.detail = largest3(absolute(picture.slope_x)) + largest3(absolute(picture.slope_y));
    return quad;
}

template <class T> struct QuarterQuads {
    FramePair frames;
    Conditions conditions;
    const float* time;
    Paths paths;
    BlockInput<T> input;
    float *differences, *details;  // null for a network that skips nothing

    DEVICE void operator()(int x, int y, int) const {
        const QuadInputs quad = describe_quad<4>(frames, conditions.item(0), paths, x, y, *time);
        input.write(paths.size.at(x / 2, y / 2), (2 * (y % 2) + x % 2) * QUAD_INPUTS, quad.warped);
        const int64 place = finer_cell(Size{2 * paths.size.width, 2 * paths.size.height}, x, y);
        if (differences) differences[place] = quad.difference, details[place] = quad.detail;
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
    Region region;
    int64 by_tiles;  // The threads then take one tile after another, so that whole warps can leave. z counts rows of tiles.

    DEVICE void operator()(int x, int y, int z) const {
        if (by_tiles) {
            const uint32 thread = WARP * y + x, tile = thread / (REGION_TILE * REGION_TILE), place = thread % (REGION_TILE * REGION_TILE);
            x = REGION_TILE * tile + place % REGION_TILE, y = REGION_TILE * z + place / REGION_TILE;
            if (x >= int(paths.size.width) || y >= int(paths.size.height)) return;
        }
        if (!region.has(x, y)) return;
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
