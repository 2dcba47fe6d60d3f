// The adaptive warp (filters.py).
#pragma once

#include "common/frames.h"

// Four taps along one axis, starting one pixel before `corner`.
struct AxisFilter {
    int corner;
    bool is_free;  // false where a limit holds the landing point, which then ignores the flow
    float a, b;    // the landing point's distances from `corner` and from the next pixel
    float sharpen, blur;

    DEVICE AxisFilter(int origin, float flow, int size, float sharpen, float blur) : sharpen(sharpen), blur(blur) {
        const float limit = size * 0.5f - 2;
        const float landing = clamp(origin + clamp(flow, -limit, limit), 0.0f, float(size - 1));
        is_free = fabsf(flow) <= limit && origin + flow >= 0 && origin + flow <= float(size - 1);
        corner = lesser(int(landing), size - 2);
        a = landing - float(corner);
        b = 1 - a;
    }

    DEVICE Float4 lobes() const {
        return Float4{-b / 2 - sharpen, 1 - 1.5f * a + sharpen, 1 - 1.5f * b + sharpen, -a / 2 - sharpen};
    }
    DEVICE Float4 blur_taps() const { return Float4{b, a - 2 * b, b - 2 * a, a}; }
    DEVICE Float4 taps() const { return Float4{0, b, a, 0} + lobes() * (a * b) + blur_taps() * blur; }
};

template <class Pixels> struct FilterOf {
    const Pixels* frame;
    Size size;
    AxisFilter across, down;

    DEVICE FilterOf(const Pixels* frame, Size size, int x, int y, float u, float v, float sharpen, float blur)
        : frame(frame), size(size), across(x, u, int(size.width), sharpen, blur),
          down(y, v, int(size.height), sharpen, blur) {}

    DEVICE void load_row(Float4 (&pixels)[4], int j) const {
        const int row = clamp(down.corner + j - 1, 0, int(size.height) - 1);
        const int corner = size.at(across.corner, row);
        pixels[0] = pixel(frame, corner - (across.corner > 0));
        pixels[1] = pixel(frame, corner);
        pixels[2] = pixel(frame, corner + 1);
        pixels[3] = pixel(frame, corner + (across.corner + 2 < int(size.width) ? 2 : 1));
    }

    DEVICE Float4 apply() const {
        const Float4 taps = across.taps(), row_taps = down.taps();
        Float4 result = {}, p[4];
        UNROLL for (int j = 0; j < 4; ++j) {
            load_row(p, j);
            result = result + ((p[0] * taps[0] + p[1] * taps[1]) + (p[2] * taps[2] + p[3] * taps[3])) * row_taps[j];
        }
        return result;
    }
};
typedef FilterOf<float> AdaptiveFilter;
