// Draws one pixel of a generated scene, as composite_reference in compositing.py. It goes from front to back, so it
// samples a texture only where it shows.
#pragma once

#include "kernel.h"

struct Point {
    float x, y;
};

// The fields of Layers, in order.
struct Layer {
    float zoom;
    struct {
        Point along;
        float phase;
        Point push;
    } waves[2];
    float brightening, texture, shape;
    Point place;
    float tint[3], base[3], hardness, ink;

    DEVICE Point ripple(Point p) const {
        Point total = {};
        for (int i = 0; i < 2; ++i) {
            const auto& wave = waves[i];
            if (wave.push.x == 0 && wave.push.y == 0) continue;
            const float height = sinf(wave.along.x * p.x + wave.along.y * p.y + wave.phase);
            total.x += wave.push.x * height, total.y += wave.push.y * height;
        }
        return total;
    }
};

// The fields of Poses, in order.
struct Pose {
    Point centre;
    float xx, xy, yx, yy, time;

    DEVICE Point place(Point p, Point ripple) const {
        const float x = p.x + time * ripple.x, y = p.y + time * ripple.y;
        return {centre.x + xx * x + xy * y, centre.y + yx * x + yy * y};
    }

    // The layer's point that shows at a pixel.
    DEVICE Point trace_back(const Layer& layer, int column, int row) const {
        const float scale = 1 / (xx * yy - xy * yx), right = (column - centre.x) * scale, down = (row - centre.y) * scale;
        const Point rippled = {yy * right - xy * down, xx * down - yx * right};
        Point p = rippled;
        for (int round = 0; round < 2; ++round) {
            const Point ripple = layer.ripple(p);
            p = {rippled.x - time * ripple.x, rippled.y - time * ripple.y};
        }
        return p;
    }
};

// Cubic convolution with a = -0.75 along one mirrored axis.
struct CubicAxis {
    int at[4];
    float taps[4];

    DEVICE CubicAxis(float place, int size) {
        place = clamp(place, -1e6f, 1e6f);  // NaN too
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
    const Pose *poses, *ends;
    T *frames, *flows;
    int64 texels, layer_count, moment_count, size;

    // Plane 0 of a shape is its opacity, and plane 1 its lines.
    DEVICE float shape_at(const Layer& layer, int plane, float x, float y) const {
        const int side = int(texels);
        x = clamp(x + side * 0.5f, 0.0f, float(side - 1)), y = clamp(y + side * 0.5f, 0.0f, float(side - 1));
        const int left = lesser(int(x), side - 2), top = lesser(int(y), side - 2);
        const uint8* p = shapes + ((2 * int64(layer.shape) + plane) * side + top) * side + left;
        const float upper = p[0] + (p[1] - p[0]) * (x - left), lower = p[side] + (p[side + 1] - p[side]) * (x - left);
        return (upper + (lower - upper) * (y - top)) / 255;
    }

    DEVICE void operator()(int column, int row, int z) const {
        const int side = int(texels), scene = z / int(moment_count);
        float colour[3] = {}, flow[4] = {}, showing = 1;
        bool has_flow = false;
        for (int index = int(layer_count) - 1; index >= 0 && showing > 0; --index) {
            const Layer& layer = layers[scene * layer_count + index];
            if (layer.hardness == 0) continue;
            const Pose& pose = poses[z * layer_count + index];
            const Point point = pose.trace_back(layer, column, row);
            const float x = layer.zoom * point.x, y = layer.zoom * point.y;
            const float opacity = clamp(0.5f + (shape_at(layer, 0, x, y) - 0.5f) * layer.hardness, 0.0f, 1.0f);
            if (opacity == 0) continue;
            if (opacity > 0.5f && !has_flow) {
                const Point ripple = layer.ripple(point);
                UNROLL for (int end = 0; end < 2; ++end) {
                    const Point landing = ends[(2 * scene + end) * layer_count + index].place(point, ripple);
                    flow[2 * end] = landing.x - column, flow[2 * end + 1] = landing.y - row;
                }
                has_flow = true;
            }
            const float lines = layer.ink == 0 ? 0 : layer.ink * shape_at(layer, 1, x, y);
            const float gain = (1 + layer.brightening * pose.time) * (1 - lines);
            const CubicAxis across(x + layer.place.x, side), down(y + layer.place.y, side);
            UNROLL for (int c = 0; c < 3; ++c) {
                const float* plane = textures + (3 * int64(layer.texture) + c) * side * side;
                float sample = 0;
                UNROLL for (int i = 0; i < 16; ++i)
                    sample += plane[down.at[i / 4] * side + across.at[i % 4]] * (down.taps[i / 4] * across.taps[i % 4]);
                colour[c] += showing * opacity * gain * (layer.base[c] + layer.tint[c] * sample);
            }
            showing *= 1 - opacity;
        }
        const int64 plane = size * size, here = row * size + column;
        UNROLL for (int c = 0; c < 3; ++c) frames[(3 * z + c) * plane + here] = colour[c];
        UNROLL for (int c = 0; c < 4; ++c) flows[(4 * z + c) * plane + here] = flow[c];
    }
};
GRID_KERNEL(composite, Composite)
