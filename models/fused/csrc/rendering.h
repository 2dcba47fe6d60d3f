// The work at full size (rendering.py). Neither the full-size flow nor the 4x4 filters are ever stored.
#pragma once

#include "paths.h"

constexpr int PIXEL_OUTPUTS = 8;

struct FramePair {
    const float *first, *second;
    Size size;
};

struct Haar {
    Float4 mean, slope_x, slope_y, twist;

    DEVICE Haar(const Float4 (&p)[4])
        : mean((p[0] + p[1] + p[2] + p[3]) * 0.25f), slope_x((p[1] - p[0] + p[3] - p[2]) * 0.5f),
          slope_y((p[2] - p[0] + p[3] - p[1]) * 0.5f), twist((p[0] - p[1] - p[2] + p[3]) * 0.5f) {}
};

DEVICE void put3(float* target, Float4 v) { UNROLL for (int c = 0; c < 3; ++c) target[c] = v[c]; }
DEVICE float distance3(Float4 a, Float4 b) { return fabsf(a[0] - b[0]) + fabsf(a[1] - b[1]) + fabsf(a[2] - b[2]); }

// Warps the 2x2 pixels of quad (x, y) along paths that are CELL pixels apart, and describes them.
template <int CELL>
DEVICE void quad_clues(float (&clues)[QUAD_CLUES], float (&departure)[2], FramePair frames, Paths paths, int x, int y, float t) {
    Float4 means[4], changes[4];
    departure[0] = departure[1] = 0;
    UNROLL for (int i = 0; i < 4; ++i) {
        const int column = 2 * x + i % 2, row = 2 * y + i / 2, here = frames.size.at(column, row);
        const Float4 flow = flows(upsampling<CELL>(paths.size, column, row).four(paths.velocities), t);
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
    T* input;

    DEVICE void operator()(int x, int y, int) const {
        float clues[QUAD_CLUES], unused[2];
        quad_clues<4>(clues, unused, frames, paths, x, y, *time);
        store_channels(input + int64(paths.size.at(x / 2, y / 2)) * QUARTER_INPUTS + (2 * (y % 2) + x % 2) * QUAD_CLUES, clues);
    }
};
FUSED_KERNEL(quarter_quads, QuarterQuads)

template <class T> struct HalfInput {
    FramePair frames;
    const T* prediction;
    const float* bias;
    const float* time;
    Paths paths;
    T* input;

    DEVICE void operator()(int x, int y, int) const {
        T* target = input + int64(paths.size.at(x, y)) * HALF_INPUTS;
        float clues[QUAD_CLUES], departure[2], values[QUARTER_OUTPUTS], rest[16];
        quad_clues<2>(clues, departure, frames, paths, x, y, *time);
        store_channels(target, clues);
        load_finer_prediction(values, prediction, bias, paths.size, x, y);
        UNROLL for (int i = 0; i < QUARTER_OUTPUTS - MEMORY_AT; ++i) rest[i] = values[MEMORY_AT + i];
        local_clues<2>(rest + QUARTER_OUTPUTS - MEMORY_AT, paths, x, y, *time);
        UNROLL for (int i = 0; i < 2; ++i) rest[14 + i] = squash(departure[i]);
        store_channels(target + QUAD_CLUES, rest);
    }
};
FUSED_KERNEL(half_input, HalfInput)

// Four taps along one axis, starting one pixel before `corner`.
struct AxisFilter {
    int corner;
    Float4 taps;

    DEVICE AxisFilter(int origin, float flow, int size, float sharpen, float blur) {
        const float limit = size * 0.5f - 2;
        const float landing = clamp(origin + clamp(flow, -limit, limit), 0.0f, float(size - 1));
        corner = lesser(int(landing), size - 2);
        const float a = landing - float(corner), b = 1 - a;
        const Float4 lobes = {-b / 2 - sharpen, 1 - 1.5f * a + sharpen, 1 - 1.5f * b + sharpen, -a / 2 - sharpen};
        taps = Float4{0, b, a, 0} + lobes * (a * b) + Float4{b, a - 2 * b, b - 2 * a, a} * blur;
    }
};

DEVICE Float4 adaptive_warp(const float* frame, Size size, int x, int y, float u, float v, float sharpen, float blur) {
    const AxisFilter across(x, u, int(size.width), sharpen, blur), down(y, v, int(size.height), sharpen, blur);
    const int before = across.corner > 0 ? -4 : 0, after = across.corner + 2 < int(size.width) ? 8 : 4;
    Float4 result = {};
    UNROLL for (int j = 0; j < 4; ++j) {
        const float* row = frame + 4 * int64(size.at(across.corner, clamp(down.corner + j - 1, 0, int(size.height) - 1)));
        const Float4 left = load4(row + before) * across.taps[0] + load4(row) * across.taps[1];
        result = result + (left + load4(row + 4) * across.taps[2] + load4(row + after) * across.taps[3]) * down.taps[j];
    }
    return result;
}

// Upsamples the paths, filters both frames and blends them.
template <class T> struct Finish {
    FramePair frames;
    const uint8* frozen;
    const T* prediction;
    const float* bias;
    const float* time;
    Paths paths;
    float* planes;
    int64 channels;
    Size size;  // without padding

    DEVICE bool is_frozen(float x, float y) const {
        const int column = int(clamp(x + 0.5f, 0.0f, float(int(frames.size.width) - 1)));
        const int index = frames.size.at(column, int(clamp(y + 0.5f, 0.0f, float(int(frames.size.height) - 1))));
        return frozen[index >> 3] >> (index & 7) & 1;
    }

    DEVICE void operator()(int x, int y, int) const {
        const float t = *time, midway = 4 * t * (1 - t);
        float own[PIXEL_OUTPUTS], settings[4];
        load_finer_prediction(own, prediction, bias, frames.size, x, y);
        const Bilinear coarse = upsampling<2>(paths.size, x, y);
        const Float4 flow = flows(coarse.four(paths.velocities) + Float4{own[0], own[1], own[0], own[1]} * 0.5f, t);

        const Float4 still0 = pixel(frames.first, frames.size.at(x, y)), still1 = pixel(frames.second, frames.size.at(x, y));
        Float4 result = exact_mix(still0, still1, t);
        if (!(is_frozen(x, y) && (is_frozen(x + flow[0], y + flow[1]) || is_frozen(x + flow[2], y + flow[3])))) {
            const T* quad = prediction + 4 * PIXEL_OUTPUTS * int64(paths.size.at(x / 2, y / 2));
            UNROLL for (int i = 0; i < 4; ++i) {
                const int last = PIXEL_OUTPUTS * i + PIXEL_OUTPUTS - 1;
                settings[i] = (float(quad[last]) + bias[last]) / 8;
            }
            const Float4 warped0 = adaptive_warp(frames.first, frames.size, x, y, flow[0], flow[1], 0.125f + settings[0], midway * settings[1]);
            const Float4 warped1 = adaptive_warp(frames.second, frames.size, x, y, flow[2], flow[3], 0.125f + settings[2], midway * settings[3]);
            const float favour = t * exponential(clamp(coarse.one(paths.favour) + own[2], -15.0f, 15.0f));
            const Float4 residual = Float4{own[3], own[4], own[5], 0} * (midway / 32);
            const Float4 moved = exact_mix(warped0, warped1, favour / (1 - t + favour)) + residual;
            const float staying = lesser(1.05f * inverse(1 + exponential(1 - 2 * own[6])), 1.0f);
            result = exact_mix(moved, result, alike(still0, still1) * staying);
        }
        UNROLL for (int c = 0; c < 4; ++c)
            if (c < channels) planes[c * int64(size.cells()) + size.at(x, y)] = result[c];
    }
};
FUSED_KERNEL(finish, Finish)
