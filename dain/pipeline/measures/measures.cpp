// What finding cuts and fields reads from every frame. CPU only. The OpenCV twins, with the same results, are in
// dain/analysis. Each kernel is one call in the caller's thread, as its extent is a single point.
#include "kernel.h"

constexpr int WIDEST_PLANE = 16384, WIDEST_THUMBNAIL = 320, MOST_PLANES = 4, MOST_COLUMNS = 160;

// Averages blocks of samples in up to four planes, into one picture with a channel for each. `Sum` holds a block's column.
template <class Sample, class Sum> struct Shrink {
    struct Plane {
        const Sample* samples;
        int64 stride, across, down;
    };
    Sample* small;
    int64 width, height, channels;
    Plane planes[MOST_PLANES];

    // Compilers vectorise reads in groups of two and three, but not of six.
    template <int GROUP, class From> static DEVICE void add_groups(const From* values, int* sums, int count) {
#pragma omp simd
        for (int x = 0; x < count; ++x) {
            int sum = 0;
            UNROLL for (int i = 0; i < GROUP; ++i) sum += int(values[GROUP * x + i]);
            sums[x] = sum;
        }
    }

    DEVICE void add_blocks(const Sum* columns, int* sums, int across) const {
        const int count = int(width);
        int thirds[3 * WIDEST_THUMBNAIL];
        if (across == 2) return add_groups<2>(columns, sums, count);
        if (across == 3) return add_groups<3>(columns, sums, count);
        if (across == 4) return add_groups<4>(columns, sums, count);
        if (across == 6) return add_groups<2>(columns, thirds, 3 * count), add_groups<3>(thirds, sums, count);
        if (across == 12) return add_groups<4>(columns, thirds, 3 * count), add_groups<3>(thirds, sums, count);
        for (int x = 0; x < count; ++x) {
            sums[x] = 0;
            for (int i = 0; i < across; ++i) sums[x] += int(columns[across * x + i]);
        }
    }

    DEVICE void average_row(const Plane& plane, int64 y, Sample* row) const {
        Sum columns[WIDEST_PLANE];
        const int count = int(width), used = int(width * plane.across), step = int(channels);
        memset(columns, 0, used * sizeof(Sum));
        for (int64 line = y * plane.down; line < (y + 1) * plane.down; ++line) {
            const Sample* samples = plane.samples + line * plane.stride;
#pragma omp simd
            for (int x = 0; x < used; ++x) columns[x] += samples[x];
        }
        int means[WIDEST_THUMBNAIL];
        add_blocks(columns, means, int(plane.across));
        // OpenCV rounds halves up in blocks of 2x2, and otherwise to even.
        const float share = 1.0f / float(int(plane.across * plane.down));
        const float nudge = plane.across == 2 && plane.down == 2 ? 0.5f : 0;
#pragma omp simd
        for (int x = 0; x < count; ++x) means[x] = int(__builtin_rintf((float(means[x]) + nudge) * share));
        for (int x = 0; x < count; ++x) row[step * x] = Sample(means[x]);
    }

    DEVICE void operator()(int, int, int) const {
        for (int channel = 0; channel < channels; ++channel)
            for (int64 y = 0; y < height; ++y) average_row(planes[channel], y, small + y * width * channels + channel);
    }
};

DEVICE uint8 distance(uint8 a, uint8 b) { return uint8(greater(a, b) - lesser(a, b)); }

// Fills `sums` in the order of cadence.Combing. Each picture is `lines` pairs of a top and a bottom line.
template <class> struct MeasureCombing {
    const uint8* first;
    const uint8* second;
    int64* sums;
    int64 width, lines, least_motion;

    DEVICE const uint8* top(const uint8* picture, int64 line) const { return picture + 2 * line * width; }
    DEVICE const uint8* bottom(const uint8* picture, int64 line) const { return top(picture, line) + width; }

    // Sets mask[1..width] to 255 where either field changes, and counts those places.
    DEVICE int find_motion(int64 line, uint8* mask) const {
        memset(mask, 0, MOST_COLUMNS + 2);
        if (line < 1 || line > lines - 2) return 0;
        const uint8 *a = top(first, line), *b = top(second, line), least = uint8(least_motion);
        const int count = int(width);
        uint16 moving = 0;
#pragma omp simd reduction(+ : moving)
        for (int x = 0; x < count; ++x) {
            const uint8 moves = greater(distance(a[x], b[x]), distance(a[count + x], b[count + x])) > least;
            mask[x + 1] = uint8(-moves);
            moving += moves;
        }
        return moving;
    }

    DEVICE int outlying(const uint8* above, const uint8* line, const uint8* below, const uint8* where) const {
        uint16 sum = 0;  // MOST_COLUMNS times 255 fits.
        for (int x = 0, count = int(width); x < count; ++x) {
            const uint8 inside = clamp(line[x], lesser(above[x], below[x]), greater(above[x], below[x]));
            sum += uint8(distance(line[x], inside) & where[x]);
        }
        return sum;
    }

    DEVICE int change(const uint8* a, const uint8* b, const uint8* where) const {
        uint16 sum = 0;
        for (int x = 0, count = int(width); x < count; ++x) sum += uint8(distance(a[x], b[x]) & where[x]);
        return sum;
    }

    DEVICE void operator()(int, int, int) const {
        uint8 masks[3][MOST_COLUMNS + 2], where[MOST_COLUMNS];
        find_motion(0, masks[0]);
        sums[0] += find_motion(1, masks[1]);
        for (int64 y = 1; y < lines - 1; ++y) {
            sums[0] += find_motion(y + 1, masks[(y + 1) % 3]);
            uint16 near_motion = 0;
            for (int x = 0, count = int(width); x < count; ++x) {
                uint8 any = 0;
                UNROLL
                for (int row = 0; row < 3; ++row) any |= masks[row][x] | masks[row][x + 1] | masks[row][x + 2];
                where[x] = any;
                near_motion += any & 1;
            }
            if (!near_motion) continue;
            sums[1] += near_motion;
            sums[2] += outlying(top(first, y), bottom(first, y), top(first, y + 1), where);
            sums[3] += outlying(top(second, y), bottom(second, y), top(second, y + 1), where);
            sums[4] += outlying(top(second, y), bottom(first, y), top(second, y + 1), where);
            sums[5] += outlying(top(first, y), bottom(second, y), top(first, y + 1), where);
            sums[6] += outlying(top(first, y - 1), top(first, y), top(first, y + 1), where);
            sums[7] += outlying(top(second, y - 1), top(second, y), top(second, y + 1), where);
            sums[8] += change(top(first, y), top(second, y), where);
            sums[9] += change(bottom(first, y), bottom(second, y), where);
        }
    }
};

template <class> using ShrinkBytes = Shrink<uint8, uint16>;
template <class> using ShrinkWords = Shrink<uint16, uint32>;
GRID_KERNEL(shrink_1, ShrinkBytes)
GRID_KERNEL(shrink_2, ShrinkWords)
GRID_KERNEL(measure_combing, MeasureCombing)
