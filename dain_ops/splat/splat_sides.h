// What the steps of splat_tiles.cu share: the two directions, and what is saved of each source.
#pragma once

#include "common/bins.h"
#include "splat/splat.h"
#include "common/window.h"

constexpr int SUM_PLANES = CHANNELS + 2;

struct alignas(8) Pair {
    float x, y;
};

template <class T> struct Directions {
    const T *image1, *image2;
    const float *flow12, *flow21;
    double time1, time2, error_scale, sigma;
    int64 batch, height, width;

    DEVICE Shape shape() const { return {CHANNELS, height, width}; }
    DEVICE Match<T> match(int side) const {
        return {side ? image2 : image1, side ? image1 : image2, side ? flow21 : flow12, error_scale, shape()};
    }
    DEVICE Footprint<float> footprint(int side) const { return {side ? time2 : time1, sigma, CLAMPED}; }
    template <int PLANES, class Value> DEVICE Planes<Value, PLANES> of_item(Value* tensor, int item) const {
        return {tensor, item * PLANES, shape().plane()};
    }
    DEVICE auto image(int side, int item) const { return of_item<CHANNELS>(match(side).own, item); }
    DEVICE auto flow(int side, int item) const { return of_item<2>(match(side).flow, item); }
    // Tensors that hold both directions are (2,B,planes,H,W).
    DEVICE int list(int side, int item) const { return side * int(batch) + item; }
    template <int PLANES = 1, class Value> DEVICE auto planes(Value* tensor, int side, int item) const {
        return of_item<PLANES>(tensor, list(side, item));
    }

    DEVICE Landing<float> land(const Run& run, const float* flow, float scale) const {
        return {run, shape(), flow, flow + 1, scale, Inside<float>(shape())};
    }
    DEVICE Cell cell(Cell place, const float* flow, float scale) const {
        const Landing<float> landing = land(Run{place.x, place.y, 0, 1}, flow, scale);
        return {landing.x0[0], landing.y0[0]};
    }
};

// So that a loop over rows need not be unrolled to keep them in registers.
template <class T, int ROWS, int COLUMNS> DEVICE void move_up(T (&rows)[ROWS][COLUMNS]) {
    UNROLL for (int j = 1; j < ROWS; ++j)
        UNROLL for (int i = 0; i < COLUMNS; ++i) rows[j - 1][i] = rows[j][i];
}

// Where in its cell a source lands. Rounding down again could name another cell than the one it was binned under.
DEVICE Pair fractions_in(Cell cell, Cell place, const float* flow, float scale) {
    return {float(place.x) + scale * flow[0] - float(cell.x), float(place.y) + scale * flow[1] - float(cell.y)};
}

// Footprint::roots for tap (j, i), as a term for the row and one for the column, which the other taps share.
DEVICE float shape_at(float curvature, Pair fractions, int j, int i) {
    const float dx = fractions.x - float(i - 1), dy = fractions.y - float(j - 1);
    const float root = (1 - dy * dy * curvature) - dx * dx * curvature;
    return CLAMPED ? fmaxf(root, 0) : root;
}

// Two multiply-adds, where comparing would take three slower instructions.
DEVICE float twice_sign(float value) { return 4 * __saturatef(value * 0x1p127f + 0.5f) - 2; }

// The top two bits of a float tell 2, -2 and 0 apart, so two words hold the signs of all of a source's differences.
struct alignas(8) Signs {
    uint32 words[2];

    static DEVICE constexpr int place(int channel, int m, int n) { return (m * 3 + n) * CHANNELS + channel; }
    // In order of place.
    DEVICE void push(int place, float twice) {
        words[place / 16] = __funnelshift_l(__float_as_uint(twice), words[place / 16], 2);
    }
    DEVICE float twice(int place) const {
        // One shift and one mask serve a place in each byte.
        const int later = lesser(9 * CHANNELS - 1, place | 15) - place;
        const uint32 four = words[place / 16] << (6 - later % 4 * 2) & 0xc0c0c0c0;
        return __uint_as_float(__byte_perm(four, 0, later / 4 << 12 | 0x444));
    }
};

// All that the backward pass needs of a source's match, so that it does not read the other image again.
struct Saved {
    Signs* signs;
    Pair* slopes;  // Twice the fall of the sum of absolute differences, for each pixel of flow.
};
