// Correlation on a GPU, at every pixel and with no window (correlation_window.cpp adds that). These kernels take any
// size and patch; those in correlation_quads.cu are faster where they apply.
//
// Neighbouring threads take neighbouring columns, so every load is coalesced at any width and any shift. Each thread
// takes a few rows that lie one patch step apart: their taps overlap, and one load then feeds several sums.
//
// Python defines VOLUME, the volume's scalar type; the patch as TAPS_*, STEP_* and CENTRE_* for Y and X; and a
// thread's tile as TILE_ROWS, TILE_TAPS and TILE_CHANNELS.
#include "kernel.h"

// Threads are numbered by column within a strip, then by part of the work, by strip, and by group of rows. So the
// warps of a block read the same lines of cache.
struct ThreadTile {
    int x, y, part;
    DEVICE ThreadTile(uint32 thread, uint32 strip_width, uint32 strips, uint32 parts) {
        const uint32 warp = thread / strip_width, tile = warp / parts, group = tile / strips;
        x = (tile - group * strips) * strip_width + (thread - warp * strip_width);
        y = group / STEP_Y * (STEP_Y * TILE_ROWS) + group % STEP_Y;
        part = warp - tile * parts;
    }
};

// volume[tap, pixel] = scale * sum over channels of first[pixel] * second[pixel + tap]
template <class T> struct Correlate {
    VOLUME* volume;
    const T *first, *second;
    int64 channels, height, width, strip_width, strips;
    double scale;

    DEVICE void operator()(int thread, int, int item) const {
        constexpr int SPAN = TILE_ROWS + TILE_TAPS - 1, PARTS = (TAPS_Y + TILE_TAPS - 1) / TILE_TAPS * TAPS_X;
        const int h = height, w = width, plane = h * w;
        const ThreadTile tile(thread, strip_width, strips, PARTS);
        if (tile.x >= w || tile.y >= h) return;
        const int tap_x = tile.part % TAPS_X, first_tap_y = tile.part / TAPS_X * TILE_TAPS;
        const int far_x = tile.x + (tap_x - CENTRE_X) * STEP_X, far_y = tile.y + (first_tap_y - CENTRE_Y) * STEP_Y;

        // Clamped, so that the loop needs no tests. What was summed from outside the image is dropped at the end.
        uint32 near_at[TILE_ROWS], far_at[SPAN];
        UNROLL for (int r = 0; r < TILE_ROWS; ++r) near_at[r] = lesser(tile.y + r * STEP_Y, h - 1) * w + tile.x;
        UNROLL for (int q = 0; q < SPAN; ++q)
            far_at[q] = clamp(far_y + q * STEP_Y, 0, h - 1) * w + clamp(far_x, 0, w - 1);

        Wide<T> sums[TILE_TAPS][TILE_ROWS] = {};
        const T *near_plane = first + item * channels * plane, *far_plane = second + item * channels * plane;
#pragma unroll 2
        for (int c = 0; c < int(channels); ++c, near_plane += plane, far_plane += plane) {
            Wide<T> near[TILE_ROWS], far[SPAN];
            UNROLL for (int r = 0; r < TILE_ROWS; ++r) near[r] = near_plane[near_at[r]];
            UNROLL for (int q = 0; q < SPAN; ++q) far[q] = far_plane[far_at[q]];
            UNROLL for (int m = 0; m < TILE_TAPS; ++m)
                UNROLL for (int r = 0; r < TILE_ROWS; ++r) sums[m][r] += near[r] * far[m + r];
        }

        VOLUME* target = volume + int64(item) * (TAPS_Y * TAPS_X) * plane;
        const Wide<T> gain = scale;
        UNROLL for (int m = 0; m < TILE_TAPS; ++m) {
            UNROLL for (int r = 0; r < TILE_ROWS; ++r) {
                if (first_tap_y + m >= TAPS_Y || tile.y + r * STEP_Y >= h) continue;
                const bool inside = uint32(far_x) < uint32(w) && uint32(far_y + (m + r) * STEP_Y) < uint32(h);
                const uint32 tap = (first_tap_y + m) * TAPS_X + tap_x;
                target[tap * plane + near_at[r]] = inside ? gain * sums[m][r] : 0;
            }
        }
    }
};
GRID_KERNEL(correlate, Correlate)

// result[pixel] = scale * sum over taps of volume[tap, pixel] * source[pixel + tap], or when MIRRORED,
// result[pixel] = scale * sum over taps of volume[tap, pixel - tap] * source[pixel - tap].
template <class T, bool MIRRORED> struct WeightedSum {
    T* result;
    const T* source;
    const VOLUME* volume;
    int64 channels, height, width, strip_width, strips;
    double scale;

    DEVICE void operator()(int thread, int, int item) const {
        constexpr int BEFORE_Y = MIRRORED ? TAPS_Y - 1 - CENTRE_Y : CENTRE_Y;
        constexpr int BEFORE_X = MIRRORED ? TAPS_X - 1 - CENTRE_X : CENTRE_X;
        constexpr int UNROLLED_TAPS = TAPS_X <= 7 ? TAPS_X : 3;
        const int h = height, w = width, plane = h * w, depth = channels;
        const ThreadTile tile(thread, strip_width, strips, (depth + TILE_CHANNELS - 1) / TILE_CHANNELS);
        if (tile.x >= w || tile.y >= h) return;
        const int first_channel = tile.part * TILE_CHANNELS, left = tile.x - BEFORE_X * STEP_X;
        const VOLUME* weights = volume + int64(item) * (TAPS_Y * TAPS_X) * plane;
        const T* planes[TILE_CHANNELS];
        UNROLL for (int c = 0; c < TILE_CHANNELS; ++c)
            planes[c] = source + (item * depth + lesser(first_channel + c, depth - 1)) * plane;

        // Every address is clamped, so that the loads need no branches and all start together.
        Wide<T> sums[TILE_CHANNELS][TILE_ROWS] = {};
#pragma unroll 1
        for (int q = 0; q < TILE_ROWS + TAPS_Y - 1; ++q) {
            const int far_y = tile.y + (q - BEFORE_Y) * STEP_Y;
            if (uint32(far_y) >= uint32(h)) continue;
            uint32 row_at[TILE_ROWS];
            UNROLL for (int r = 0; r < TILE_ROWS; ++r) {
                const int m = clamp(q - r, 0, TAPS_Y - 1), pixel = lesser(tile.y + r * STEP_Y, h - 1) * w + tile.x;
                row_at[r] = (MIRRORED ? TAPS_Y - 1 - m : m) * TAPS_X * plane + (MIRRORED ? 0 : pixel);
            }
#pragma unroll UNROLLED_TAPS
            for (int n = 0; n < TAPS_X; ++n) {
                const int far_x = left + n * STEP_X;
                const uint32 far_at = far_y * w + clamp(far_x, 0, w - 1);
                const uint32 column_at = MIRRORED ? (TAPS_X - 1 - n) * plane + far_at : n * plane;
                Wide<T> weight[TILE_ROWS], value[TILE_CHANNELS];
                UNROLL for (int r = 0; r < TILE_ROWS; ++r) weight[r] = weights[row_at[r] + column_at];
                UNROLL for (int c = 0; c < TILE_CHANNELS; ++c) value[c] = planes[c][far_at];
                UNROLL for (int r = 0; r < TILE_ROWS; ++r) {
                    // A zero weight would not do in place of this test: it lets a NaN in from beyond the patch.
                    const bool counts = (uint32(far_x) < uint32(w)) & (uint32(q - r) < TAPS_Y);
                    UNROLL for (int c = 0; c < TILE_CHANNELS; ++c) {
                        const Wide<T> sum = sums[c][r] + weight[r] * value[c];
                        sums[c][r] = counts ? sum : sums[c][r];
                    }
                }
            }
        }

        const Wide<T> gain = scale;
        UNROLL for (int c = 0; c < TILE_CHANNELS; ++c) {
            UNROLL for (int r = 0; r < TILE_ROWS; ++r) {
                const int channel = first_channel + c, y = tile.y + r * STEP_Y;
                if (channel < depth && y < h)
                    result[((item * depth + channel) * h + y) * w + tile.x] = gain * sums[c][r];
            }
        }
    }
};
template <class T> using SumTaps = WeightedSum<T, false>;
template <class T> using SumMirroredTaps = WeightedSum<T, true>;
GRID_KERNEL(sum_taps, SumTaps)
GRID_KERNEL(sum_mirrored_taps, SumMirroredTaps)
