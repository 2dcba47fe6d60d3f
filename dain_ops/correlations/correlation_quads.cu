// The sums of correlation.cu for rows that divide into quads: four pixels, aligned for one load.
//
// A thread takes a quad. All the taps of one row of the patch then come from a few neighbouring quads, held in
// registers, and each quad lies wholly inside the image or wholly outside. Python defines VOLUME, the patch and
// TILE_CHANNELS as for correlation.cu.
#include "common/blocks.h"

// A warp takes 32 quads, row by row down a strip. The next warps take the other parts of the work on the same quads.
struct QuadTile {
    int x, y, part;
    DEVICE QuadTile(uint32 thread, uint32 strip_quads, uint32 height, uint32 parts) {
        const uint32 warp = thread / 32, quad = warp / parts * 32 + thread % 32, row = quad / strip_quads;
        x = 4 * (row / height * strip_quads + quad % strip_quads);
        y = row % height;
        part = warp % parts;
    }
};

// The quads that one row of taps reaches from the quad at x, when BEFORE of the taps lie to the left.
template <int BEFORE> struct Reach {
    static constexpr int LEFT = (BEFORE * STEP_X + 3) / 4, QUADS = LEFT + 1 + ((TAPS_X - 1 - BEFORE) * STEP_X + 3) / 4;
    uint32 columns[QUADS];  // Clamped, so that the loads need no branches and all start together.
    bool inside[QUADS];

    DEVICE Reach(int x, int width) {
        UNROLL for (int q = 0; q < QUADS; ++q) {
            const int column = x + 4 * (q - LEFT);
            inside[q] = q == LEFT || uint32(column) < uint32(width);
            columns[q] = inside[q] ? column : x;
        }
    }
    // Where the tap's first pixel lies in the quads' values.
    static DEVICE constexpr int start(int tap) { return 4 * LEFT + (tap - BEFORE) * STEP_X; }
};

// Each part is one row of the patch.
template <class T> struct Correlate {
    VOLUME* volume;
    const T *first, *second;
    int64 channels, height, width, strip_quads;
    double scale;

    DEVICE void operator()(int thread, int, int item) const {
        typedef Reach<CENTRE_X> Row;
        constexpr int CHANNELS_IN_FLIGHT = Row::QUADS <= 3 ? 4 : 2;
        const int h = height, w = width, plane = h * w;
        const QuadTile tile(thread, strip_quads, h, TAPS_Y);
        if (tile.x >= w) return;
        const Row row(tile.x, w);
        const int far_y = tile.y + (tile.part - CENTRE_Y) * STEP_Y, depth = uint32(far_y) < uint32(h) ? channels : 0;

        Wide<T> sums[TAPS_X][4] = {};
        const T* near_row = first + item * channels * plane + tile.y * w + tile.x;
        const T* far_row = second + item * channels * plane + clamp(far_y, 0, h - 1) * w;
#pragma unroll CHANNELS_IN_FLIGHT
        for (int c = 0; c < depth; ++c, near_row += plane, far_row += plane) {
            Wide<T> near[4], far[4 * Row::QUADS];
            load_quad(near, near_row);
            UNROLL for (int q = 0; q < Row::QUADS; ++q) load_quad(far + 4 * q, far_row + row.columns[q]);
            UNROLL for (int n = 0; n < TAPS_X; ++n)
                UNROLL for (int i = 0; i < 4; ++i) sums[n][i] += near[i] * far[Row::start(n) + i];
        }

        VOLUME* target = volume + (item * TAPS_Y + tile.part) * TAPS_X * plane + tile.y * w + tile.x;
        UNROLL for (int n = 0; n < TAPS_X; ++n) {
            UNROLL for (int i = 0; i < 4; ++i) sums[n][i] = row.inside[(Row::start(n) + i) / 4] ? sums[n][i] : 0;
            store_quad(target + n * plane, sums[n], Wide<T>(scale));
        }
    }
};
GRID_KERNEL(correlate, Correlate)

// Each part is TILE_CHANNELS channels, which share the weights.
template <class T, bool MIRRORED> struct WeightedSum {
    T* result;
    const T* source;
    const VOLUME* volume;
    int64 channels, height, width, strip_quads;
    double scale;
    typedef Reach<MIRRORED ? TAPS_X - 1 - CENTRE_X : CENTRE_X> Row;

    DEVICE void operator()(int thread, int, int item) const {
        constexpr int BEFORE_Y = MIRRORED ? TAPS_Y - 1 - CENTRE_Y : CENTRE_Y;
        const int h = height, w = width, plane = h * w, depth = channels;
        const QuadTile tile(thread, strip_quads, h, (depth + TILE_CHANNELS - 1) / TILE_CHANNELS);
        if (tile.x >= w) return;
        const Row row(tile.x, w);
        const int first_channel = tile.part * TILE_CHANNELS;

        Wide<T> sums[TILE_CHANNELS][4] = {};
#pragma unroll 1
        for (int m = 0; m < TAPS_Y; ++m) {
            const int far_y = tile.y + (m - BEFORE_Y) * STEP_Y;
            if (uint32(far_y) >= uint32(h)) continue;
            Wide<T> weights[TAPS_X][4];
            const uint32 tap_row = (item * TAPS_Y + (MIRRORED ? TAPS_Y - 1 - m : m)) * TAPS_X * plane;
            UNROLL for (int n = 0; n < TAPS_X; ++n) {
                if (MIRRORED) load_shifted(weights[n], tap_row + (TAPS_X - 1 - n) * plane + far_y * w, row, n);
                else load_quad(weights[n], volume + (tap_row + n * plane + tile.y * w + tile.x));
            }
            UNROLL for (int c = 0; c < TILE_CHANNELS; ++c) {
                const uint32 far_row = (item * depth + lesser(first_channel + c, depth - 1)) * plane + far_y * w;
                Wide<T> far[4 * Row::QUADS];
                UNROLL for (int q = 0; q < Row::QUADS; ++q)
                    load_quad(far + 4 * q, source + (far_row + row.columns[q]), row.inside[q]);
                UNROLL for (int n = 0; n < TAPS_X; ++n)
                    UNROLL for (int i = 0; i < 4; ++i) sums[c][i] += weights[n][i] * far[Row::start(n) + i];
            }
        }

        UNROLL for (int c = 0; c < TILE_CHANNELS; ++c) {
            if (first_channel + c >= depth) break;
            const uint32 at = (item * depth + first_channel + c) * plane + tile.y * w + tile.x;
            store_quad(result + at, sums[c], Wide<T>(scale));
        }
    }

    // The four weights at a tap's own pixels, which may straddle two quads.
    DEVICE void load_shifted(Wide<T>* weights, uint32 row_start, const Row& row, int tap) const {
        const int low = Row::start(tap) / 4, high = (Row::start(tap) + 3) / 4;
        Wide<T> both[8];
        load_quad(both, volume + (row_start + row.columns[low]), row.inside[low]);
        load_quad(both + 4, volume + (row_start + row.columns[high]), row.inside[high]);
        UNROLL for (int i = 0; i < 4; ++i) weights[i] = both[Row::start(tap) % 4 + i];
    }
};
template <class T> using SumTaps = WeightedSum<T, false>;
template <class T> using SumMirroredTaps = WeightedSum<T, true>;
GRID_KERNEL(sum_taps, SumTaps)
GRID_KERNEL(sum_mirrored_taps, SumMirroredTaps)
