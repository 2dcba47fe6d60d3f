// What two thumbnails show between their bars, at the working size: `cuts._without_bars` and `Thumbnail.part`.
#pragma once

#include "kernel.h"

constexpr int LONGEST_SIDE = 320, WIDEST = 128, NARROWEST = 72, SAMPLES = WIDEST * NARROWEST, BLACK = 20;

// Along one axis, what lies between the first and the last line that is not all black.
struct Lit {
    int start = 0, length = 0, count = 0;

    DEVICE Lit(const uint8* brightest, int lines) {
        for (int line = 0; line < lines; ++line) {
            if (brightest[line] <= BLACK) continue;
            start = count++ ? start : line + 1;
            length = line - start;
        }
    }
};

// The stretch of samples that one mean covers. It takes only a share of those at its ends.
struct Cover {
    float low, high;

    DEVICE Cover(int index, int means, int samples)
        : low(float(index * samples) / float(means)), high(float((index + 1) * samples) / float(means)) {}

    template <class Use> DEVICE void each(Use use) const {
        for (int i = int(low); float(i) < high; ++i) use(i, lesser(float(i + 1), high) - greater(float(i), low));
    }
};

struct Parts {
    int stride, left = 0, top = 0, width, height, columns, rows;

    // Each thumbnail has three channels, of which luma is the first.
    DEVICE Parts(const uint8* first, const uint8* second, int whole_width, int whole_height)
        : stride(3 * whole_width), width(whole_width), height(whole_height) {
        uint8 of_rows[LONGEST_SIDE], of_columns[LONGEST_SIDE] = {};
        for (int y = 0; y < height; ++y) {
            uint8 of_row = 0;
#pragma omp simd reduction(max : of_row)
            for (int x = 0; x < whole_width; ++x) {
                const uint8 level = greater(first[y * stride + 3 * x], second[y * stride + 3 * x]);
                of_columns[x] = greater(of_columns[x], level);
                of_row = greater(of_row, level);
            }
            of_rows[y] = of_row;
        }
        const Lit across(of_columns, width), down(of_rows, height);
        if (4 * across.count * down.count > width * height && across.length > 0 && down.length > 0)
            left = across.start, top = down.start, width = across.length, height = down.length;
        columns = width >= height ? WIDEST : NARROWEST;
        rows = SAMPLES / columns;
    }

    DEVICE bool are_shrunk() const { return width >= columns && height >= rows; }

    DEVICE void cut_out(const uint8* thumbnail, uint8* part) const {
        // Turned on their side, so that both passes add whole rows.
        float turned[LONGEST_SIDE * WIDEST];
        for (int y = 0; y < rows; ++y) {
            float sums[LONGEST_SIDE] = {};
            Cover(y, rows, height).each([&](int line, float share) {
                const uint8* levels = thumbnail + (top + line) * stride + 3 * left;
#pragma omp simd
                for (int x = 0; x < width; ++x) sums[x] += share * levels[3 * x];
            });
            for (int x = 0; x < width; ++x) turned[x * rows + y] = sums[x];
        }
        const float scale = float(SAMPLES) / float(width * height);
        for (int x = 0; x < columns; ++x) {
            float sums[WIDEST] = {};
            Cover(x, columns, width).each([&](int line, float share) {
#pragma omp simd
                for (int y = 0; y < rows; ++y) sums[y] += share * turned[line * rows + y];
            });
            for (int y = 0; y < rows; ++y) part[y * columns + x] = uint8(__builtin_rintf(sums[y] * scale));
        }
    }
};
