// Draws one pixel of a generated scene, as composite_reference in compositing.py. It goes from front to back, so it
// samples a texture only where it shows.
#pragma once

#include "kernel.h"

// The fields of Layers, in order.
struct Layer {
    float centre[2], zoom[2], shift[2], linear[2][2];
    struct {
        float along[2], phase, push[2];
    } waves[2];
    float brightening, texture, shape, place[2], tint[3], hardness, outline;
};

// Where a pixel's point of a layer lies in the middle frame, from the layer's centre, and its velocity.
struct Trace {
    float x, y, u, v;

    DEVICE Trace(const Layer& layer, float time, int column, int row) {
        const float xx = 1 + time * layer.linear[0][0], xy = time * layer.linear[0][1];
        const float yx = time * layer.linear[1][0], yy = 1 + time * layer.linear[1][1];
        const float scale = 1 / (xx * yy - xy * yx);
        for (int round = 0; round < 3; ++round) {
            u = layer.shift[0], v = layer.shift[1];
            for (int i = 0; i < 2 && round > 0; ++i) {
                const auto& wave = layer.waves[i];
                if (wave.push[0] == 0 && wave.push[1] == 0) continue;
                const float ripple = sinf(wave.along[0] * x + wave.along[1] * y + wave.phase);
                u += wave.push[0] * ripple, v += wave.push[1] * ripple;
            }
            const float right = (column - layer.centre[0] - time * u) * scale;
            const float down = (row - layer.centre[1] - time * v) * scale;
            x = yy * right - xy * down, y = xx * down - yx * right;
        }
        u += layer.linear[0][0] * x + layer.linear[0][1] * y;
        v += layer.linear[1][0] * x + layer.linear[1][1] * y;
    }
};

// Cubic convolution with a = -0.75 along one mirrored axis.
struct CubicAxis {
    int at[4];
    float taps[4];

    DEVICE CubicAxis(float place, int size) {
        const float corner = floorf(place), a = place - corner, b = 1 - a;
        taps[0] = -0.75f * a * b * b, taps[1] = (1.25f * a - 2.25f) * a * a + 1;
        taps[2] = (1.25f * b - 2.25f) * b * b + 1, taps[3] = -0.75f * a * a * b;
        int folded = (int(corner) - 1) % (2 * size);
        if (folded < 0) folded += 2 * size;
        UNROLL for (int i = 0; i < 4; ++i, folded = folded + 1 < 2 * size ? folded + 1 : 0)
            at[i] = lesser(folded, 2 * size - 1 - folded);
    }
};

template <class T> struct Composite {
    const float* textures;
    const uint8* shapes;
    const Layer* layers;
    const float* moments;
    T *frames, *velocities;
    int64 texels, layer_count, moment_count, size;

    DEVICE float cover(const Layer& layer, float x, float y) const {
        const int side = int(texels);
        x = clamp(x + side * 0.5f, 0.0f, float(side - 1)), y = clamp(y + side * 0.5f, 0.0f, float(side - 1));
        const int left = lesser(int(x), side - 2), top = lesser(int(y), side - 2);
        const uint8* p = shapes + (int64(layer.shape) * side + top) * side + left;
        const float upper = p[0] + (p[1] - p[0]) * (x - left), lower = p[side] + (p[side + 1] - p[side]) * (x - left);
        return (upper + (lower - upper) * (y - top)) / 255;
    }

    DEVICE void operator()(int column, int row, int z) const {
        const float time = moments[z];
        const int side = int(texels);
        float colour[3] = {}, u = 0, v = 0, showing = 1;
        bool has_velocity = false;
        for (int index = int(layer_count) - 1; index >= 0 && showing > 0; --index) {
            const Layer& layer = layers[z / int(moment_count) * layer_count + index];
            if (layer.hardness == 0) continue;
            const Trace trace(layer, time, column, row);
            const float x = layer.zoom[0] * trace.x - layer.zoom[1] * trace.y;
            const float y = layer.zoom[1] * trace.x + layer.zoom[0] * trace.y;
            const float covered = cover(layer, x, y), opacity = clamp(0.5f + (covered - 0.5f) * layer.hardness, 0.0f, 1.0f);
            if (opacity == 0) continue;
            if (opacity > 0.5f && !has_velocity) u = trace.u, v = trace.v, has_velocity = true;
            const float gain = (1 + layer.brightening * time) * (1 - layer.outline * lesser(6 - 6 * covered, 0.9f));
            const CubicAxis across(x + layer.place[0], side), down(y + layer.place[1], side);
            UNROLL for (int c = 0; c < 3; ++c) {
                const float* plane = textures + (3 * int64(layer.texture) + c) * side * side;
                float sample = 0;
                UNROLL for (int i = 0; i < 16; ++i)
                    sample += plane[down.at[i / 4] * side + across.at[i % 4]] * (down.taps[i / 4] * across.taps[i % 4]);
                colour[c] += showing * opacity * gain * layer.tint[c] * sample;
            }
            showing *= 1 - opacity;
        }
        const int64 plane = size * size, here = row * size + column;
        UNROLL for (int c = 0; c < 3; ++c) frames[(3 * z + c) * plane + here] = colour[c];
        velocities[2 * z * plane + here] = u;
        velocities[(2 * z + 1) * plane + here] = v;
    }
};
GRID_KERNEL(composite, Composite)
