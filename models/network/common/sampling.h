// Bilinear sampling, as `warp`, `upsample` and `outside` in layers.py. A frame holds RGBA, four floats a pixel.
#pragma once

#include "common/vectors.h"

struct Size {
    int64 width, height;
    DEVICE int cells() const { return int(width) * int(height); }
    DEVICE int64 before(int item) const { return int64(item) * cells(); }  // in a batch
    DEVICE int at(int x, int y) const { return y * int(width) + x; }
    DEVICE int clamped(int x, int y) const { return at(clamp(x, 0, int(width) - 1), clamp(y, 0, int(height) - 1)); }
    template <class N> DEVICE bool holds(N x, N y) const { return (x >= 0) & (x < N(width)) & (y >= 0) & (y < N(height)); }

    DEVICE float outside(float x, float y) const {
        const float beyond = greater(greater(-x, x - float(int(width) - 1)), greater(-y, y - float(int(height) - 1)));
        return clamp(beyond, 0.0f, 1.0f);
    }
};

struct Bilinear {
    int corner, right, down;  // the top left cell's index, and the steps from it, which are 0 at a border
    float along_x, along_y;

    DEVICE Bilinear(Size size, float x, float y) {
        const int last_x = int(size.width) - 1, last_y = int(size.height) - 1;
        x = clamp(x, 0.0f, float(last_x));
        y = clamp(y, 0.0f, float(last_y));
        const int left = int(x), top = int(y);
        corner = size.at(left, top);
        right = left < last_x;
        down = top < last_y ? int(size.width) : 0;
        along_x = x - float(left);
        along_y = y - float(top);
    }

    // From a cell that may lie just before the first.
    DEVICE Bilinear(Size size, int left, int top, float along_x, float along_y)
        : corner(size.at(greater(left, 0), greater(top, 0))), right(uint32(left) < uint32(size.width) - 1),
          down(uint32(top) < uint32(size.height) - 1 ? int(size.width) : 0), along_x(along_x), along_y(along_y) {}

    template <class V> DEVICE V blend(const V& a, const V& b, const V& c, const V& d) const {
        return mix(mix(a, b, along_x), mix(c, d, along_x), along_y);
    }
    DEVICE float one(const float* cells) const {
        cells += corner;
        return blend(cells[0], cells[right], cells[down], cells[down + right]);
    }
    DEVICE Float4 four(const float* cells) const {
        cells += 4 * int64(corner);
        return blend(load4(cells), load4(cells + 4 * right), load4(cells + 4 * down), load4(cells + 4 * (down + right)));
    }
    template <class T> DEVICE Float8 eight(const T* cells) const {
        cells += 8 * corner;
        return blend(load8(cells), load8(cells + 8 * right), load8(cells + 8 * down), load8(cells + 8 * (down + right)));
    }
};

// Where cell (x, y) of a grid FACTOR times finer lies in the coarse one.
template <int FACTOR> DEVICE Bilinear upsampling(Size coarse, int x, int y) {
    const uint32 across = x + FACTOR / 2, down = y + FACTOR / 2;
    return Bilinear(coarse, int(across / FACTOR) - 1, int(down / FACTOR) - 1, (int(across % FACTOR) + 0.5f) * (1.0f / FACTOR),
                    (int(down % FACTOR) + 0.5f) * (1.0f / FACTOR));
}

// In the lanes of a flow: across and down in the first frame, then in the second.
template <class N> DEVICE Float4 for_both_frames(N across, N down) { return as_floats(Int4{int(across), int(down), int(across), int(down)}); }

DEVICE Float4 pixel(const float* frame, int index) { return load4(frame + 4 * int64(index)); }
DEVICE void set_pixel(float* frame, int index, Float4 colour) { store(frame + 4 * int64(index), colour); }
DEVICE Float4 visible_colour(Float4 rgba) { return (rgba - 0.5f) * rgba[3]; }
