// Phase correlation around torch's Fourier transforms, and how well a shift fits a cell (plain.py).
#pragma once

#include "common/sampling.h"

static_assert(SHIFTS == 2 && SHIFT_INPUTS == 13 && THUMBNAIL_CELL == 4, "layout.py has changed");

struct Grey {
    const float* values;
    Size size;

    DEVICE float clamped(int x, int y) const { return values[size.clamped(x, y)]; }
    // For a place that is at most one side outside.
    DEVICE float wrapped(int x, int y) const {
        const int width = int(size.width), height = int(size.height);
        return values[size.at(x + (x < 0 ? width : x >= width ? -width : 0), y + (y < 0 ? height : y >= height ? -height : 0))];
    }
};

template <class T> struct Taper {
    Grey grey;
    float* tapered;
    int64 pitch;

    static DEVICE float ramp(int index, int64 side) {
        const float place = (index + 0.5f) / float(side), share = lesser(lesser(place, 1 - place) * (1 / TAPER), 1.0f);
        return share * share * (3 - 2 * share);
    }

    DEVICE void operator()(int x, int y, int) const {
        float total = 0;
        UNROLL for (int i = 0; i < 9; ++i) total += grey.clamped(x + i % 3 - 1, y + i / 3 - 1);
        tapered[y * pitch + x] = (grey.clamped(x, y) - total * (1.0f / 9)) * ramp(x, grey.size.width) * ramp(y, grey.size.height);
    }
};
FUSED_KERNEL(taper, Taper)

// The transforms on either side of it scale nothing, so this does.
template <class T> struct CrossPower {
    const float *first, *second;  // complex
    Size size;
    float* product;

    DEVICE void operator()(int x, int y, int) const {
        constexpr float PI = 3.14159265f, SPREAD = 2 * PI * PEAK_WIDTH * PEAK_WIDTH;
        const int at = 2 * (y * (int(size.width) / 2 + 1) + x);
        const float a = first[at], b = first[at + 1], c = second[at], d = second[at + 1], count = float(size.cells());
        const float across = float(x) / float(size.width), down = float(lesser(y, int(size.height) - y)) / float(size.height);
        const float faintest = FAINTEST_DETAIL * sqrtf(count);
        const float blur = SPREAD * exponential(-PI * SPREAD * (across * across + down * down));
        const float scale = blur / (count * (sqrtf(a * a + b * b) + faintest) * (sqrtf(c * c + d * d) + faintest));
        product[at] = (c * a + d * b) * scale;
        product[at + 1] = (d * a - c * b) * scale;
    }
};
FUSED_KERNEL(cross_power, CrossPower)

// It runs once for each shift, and finds the highest peak below those that are known. A peak's rank holds its height
// above its place.
template <class T> struct FindPeak {
    Grey surface;
    int64* ranks;
    int64 known;

    DEVICE void operator()(int x, int y, int) const {
        const float height = surface.clamped(x, y);
        if (!(height > LOWEST_PEAK)) return;
        const int64 rank = int64(lesser(height, 4.0f) * (1 << 28)) << 32 | surface.size.at(x, y);
        bool is_peak = known == 0 || rank < ranks[known - 1];
        UNROLL for (int i = 0; i < 9; ++i) is_peak &= height >= surface.wrapped(x + i % 3 - 1, y + i / 3 - 1);
        if (is_peak) keep_largest(ranks + known, rank);
    }
};
FUSED_KERNEL(find_peak, FindPeak)

// It leaves the ranks at 0 for the next pair.
template <class T> struct FindShifts {
    Grey surface;
    int64* ranks;
    int64 level;
    float* shifts;

    static DEVICE float rounded(float value) { return rintf(SHIFT_STEPS * value) * (1.0f / SHIFT_STEPS); }

    DEVICE float summit(int place, int side, float low, float top, float high) const {
        const float samples = float((place + side / 2) % side - side / 2) + (high - low) / (2 * (2 * top - low - high) + 1e-9f);
        return rounded(samples * float(1 << level) * (1.0f / THUMBNAIL_CELL));
    }

    DEVICE void operator()(int k, int, int) const {
        const int width = int(surface.size.width), height = int(surface.size.height);
        const int place = int(ranks[k] & 0xffffffff), x = place % width, y = place / width;
        const float top = surface.clamped(x, y);
        const bool exists = ranks[k] != 0;
        shifts[3 * k] = exists ? summit(x, width, surface.wrapped(x - 1, y), top, surface.wrapped(x + 1, y)) : 0;
        shifts[3 * k + 1] = exists ? summit(y, height, surface.wrapped(x, y - 1), top, surface.wrapped(x, y + 1)) : 0;
        shifts[3 * k + 2] = exists ? rounded(top) : 0;
        ranks[k] = 0;
    }
};
FUSED_KERNEL(find_shifts, FindShifts)

// The 4x4 grey samples of a cell, row by row.
struct GreyCell {
    Float4 rows[THUMBNAIL_CELL];
    float mean, variance;

    static DEVICE float cell_mean(Float4 sums) { return ((sums[0] + sums[1]) + (sums[2] + sums[3])) * (1.0f / 16); }

    // From (x, y) on, which need not be whole.
    DEVICE GreyCell(Grey grey, float x, float y) {
        const int width = int(grey.size.width), height = int(grey.size.height);
        x = clamp(x, -4.0f, float(width)) + 4, y = clamp(y, -4.0f, float(height)) + 4;
        const int left = int(x) - 4, top = int(y) - 4;
        int columns[5];
        UNROLL for (int i = 0; i < 5; ++i) columns[i] = clamp(left + i, 0, width - 1);
        Float4 lines[5], sums = {}, squares = {};
        UNROLL for (int j = 0; j < 5; ++j) {
            const float* row = grey.values + clamp(top + j, 0, height - 1) * width;
            const float a = row[columns[0]], b = row[columns[1]], c = row[columns[2]], d = row[columns[3]];
            lines[j] = mix(Float4{a, b, c, d}, Float4{b, c, d, row[columns[4]]}, x - float(left + 4));
        }
        UNROLL for (int j = 0; j < 4; ++j) sums = sums + (rows[j] = mix(lines[j], lines[j + 1], y - float(top + 4)));
        mean = cell_mean(sums);
        UNROLL for (int j = 0; j < 4; ++j) squares = squares + (rows[j] - mean) * (rows[j] - mean);
        variance = cell_mean(squares) + FLAT_VARIANCE;
    }

    DEVICE void write_fit(float* inputs, const GreyCell& other) const {
        Float4 errors = {}, products = {};
        UNROLL for (int j = 0; j < 4; ++j) {
            errors = errors + absolute(rows[j] - other.rows[j]);
            products = products + (rows[j] - mean) * (other.rows[j] - other.mean);
        }
        inputs[0] = logf(cell_mean(errors) + 0.002f) / 2 + 2;
        inputs[1] = cell_mean(products) * inverse_root(variance * other.variance);
    }
};

// The shifts as one pyramid level sees them. They are null for a network that has none.
struct Shifts {
    const float* values;
    int64 level;

    DEVICE float flow(int k, int axis, int direction) const { return values[3 * k + axis] * (direction ? -1.0f : 1.0f) / float(1 << level); }
    DEVICE float prior(int k) const {
        const bool is_helped = greater(fabsf(values[3 * k]), fabsf(values[3 * k + 1])) > SLOWEST_HELPED_SHIFT;
        const float strength = is_helped ? clamp((values[3 * k + 2] - WEAK_PEAK) / (STRONG_PEAK - WEAK_PEAK), 0.0f, 1.0f) : 0;
        return SHIFT_PRIOR * (2 * strength - 1);
    }

    // `shift_inputs` in plain.py, for cell (x, y) with the flow (u, v).
    DEVICE void write_inputs(float* inputs, Grey own, Grey other, int x, int y, float u, float v, int direction) const {
        const Size cells = {own.size.width / THUMBNAIL_CELL, own.size.height / THUMBNAIL_CELL};
        const GreyCell cell(own, float(4 * x), float(4 * y));
        inputs[0] = logf(cell.variance) / 4 + 2;
        cell.write_fit(inputs + 1, GreyCell(other, 4 * (x + u), 4 * (y + v)));
        UNROLL for (int k = 0; k < SHIFTS; ++k) {
            const float right = flow(k, 0, direction), down = flow(k, 1, direction);
            float* target = inputs + 3 + 5 * k;
            cell.write_fit(target, GreyCell(other, 4 * (x + right), 4 * (y + down)));
            target[2] = cells.outside(x + right, y + down);
            target[3] = logf(1 + 4 * sqrtf((right - u) * (right - u) + (down - v) * (down - v)));
            target[4] = 2 * sqrtf(values[3 * k + 2]);
        }
    }
};
