// The sum over a volume's taps of correlation_tiles.cu.
#pragma once

#include "correlations/correlation_steps.h"

// A block takes TILE_CHANNELS channels, and a thread THREAD_CHANNELS of them for one quad. A step is a row of taps. It
// needs that row's weights, and one more row of `source`, whose rows go round a ring.
template <bool MIRRORED, int TILE_ROWS, int TILE_CHANNELS, int THREAD_CHANNELS, int STAGES> struct WeightedSum {
    float* result;
    const float *source, *volume;
    int64 channels, height, width;
    double scale;

    static constexpr int BEFORE_Y = MIRRORED ? TAPS_Y - 1 - CENTRE_Y : CENTRE_Y;
    static constexpr int BEFORE_X = MIRRORED ? TAPS_X - 1 - CENTRE_X : CENTRE_X;
    typedef Reach<BEFORE_X> Row;
    static constexpr int PARTS = TILE_CHANNELS / THREAD_CHANNELS, PART_THREADS = ROW_QUADS * TILE_ROWS;
    static constexpr int THREADS = PARTS * PART_THREADS, PIXELS = COLUMNS * TILE_ROWS;
    static constexpr int RING = TILE_ROWS + STAGES - 1, WEIGHT_QUADS = TAPS_X * PART_THREADS;
    // Neighbouring threads take one quad in two parts, so that one read of weights serves both. The gap between two
    // parts puts their rows into different banks.
    static constexpr int PART_QUADS = THREAD_CHANNELS * Row::TILE_QUADS, PART_PITCH = PART_QUADS + 4;
    static constexpr int RING_ROW_QUADS = PARTS * PART_PITCH, COPIES = (RING_ROW_QUADS + THREADS - 1) / THREADS;

    DEVICE static Quad<float>* ring(uint32 row) { return shared_quads + row % RING * RING_ROW_QUADS; }
    DEVICE static Quad<float>* weights_of(uint32 step) {
        return shared_quads + RING * RING_ROW_QUADS + step % STAGES * WEIGHT_QUADS;
    }

    // They are staged as [pixel][tap] if TAPS_LAST, and else as [tap][pixel], by the pixel whose sum they go into.
    DEVICE void load_weights(int m, int left, int top) const {
        const uint32 h = height, w = width, plane = h * w, thread = threadIdx.x;
        const uint32 first_tap = (MIRRORED ? TAPS_Y - 1 - m : m) * TAPS_X;
        const uint32 first_y = top + (MIRRORED ? m - BEFORE_Y : 0);
        float* target = weights_of(m)->lanes;
#if TAPS_LAST
        // Neighbouring threads take one pixel's taps. When MIRRORED, these go to as many different sums.
        constexpr int SPAN = MIRRORED ? COLUMNS + TAPS_X - 1 : COLUMNS;
        UNROLL for (int done = 0; done < SPAN * TAPS_X; done += THREADS) {
            const uint32 column = (done + thread) / TAPS_X, tap = (done + thread) % TAPS_X;
            const uint32 n = MIRRORED ? TAPS_X - 1 - tap : tap, sum_column = MIRRORED ? column - n : column;
            const uint32 x = left + column - (MIRRORED ? BEFORE_X : 0);
            if (sum_column >= COLUMNS) continue;
            UNROLL for (int row = 0; row < TILE_ROWS; ++row) {
                const uint32 y = first_y + row, at = (blockIdx.z * plane + y * w + x) * TAPS + first_tap + tap;
                start_copy<1>(target + (row * COLUMNS + sum_column) * TAPS_X + n, volume + at, x < w && y < h);
            }
        }
#else
        constexpr int FLOATS = MIRRORED ? 1 : 4, PER_TAP = PIXELS / FLOATS;  // Shifted quads are not aligned.
        UNROLL for (int done = 0; done < TAPS_X * PER_TAP; done += THREADS) {
            const uint32 item = done + thread, pixel = item % PER_TAP * FLOATS, n = item / PER_TAP;
            if (n >= TAPS_X) break;
            const uint32 y = first_y + pixel / COLUMNS, x = left + pixel % COLUMNS + (MIRRORED ? n - BEFORE_X : 0);
            const uint32 at = (blockIdx.z * TAPS + first_tap + (MIRRORED ? TAPS_X - 1 - n : n)) * plane + y * w + x;
            start_copy<FLOATS>(target + item * FLOATS, volume + at, x < w && y < h);
        }
#endif
    }

    DEVICE uint32 groups() const { return (int(channels) + TILE_CHANNELS - 1) / TILE_CHANNELS; }
    DEVICE void operator()() const { (*this)(blockIdx.x); }

    DEVICE void operator()(uint32 block) const {
        const int h = height, w = width, plane = h * w, depth = channels;
        const uint32 thread = threadIdx.x;
        __builtin_assume(thread < THREADS);
        const int left = block / groups() * COLUMNS, top = blockIdx.y * TILE_ROWS;
        const int first_channel = block % groups() * TILE_CHANNELS;
        const uint32 part = thread / (2 * PART_THREADS) * 2 + thread % 2, own = thread / 2 % PART_THREADS;
        const int quad = own % ROW_QUADS, row = own / ROW_QUADS;

        int sources[COPIES];  // In row 0, or -4 outside the tensor.
        UNROLL for (int copy = 0; copy < COPIES; ++copy) {
            const uint32 item = copy * THREADS + thread, within = item % PART_PITCH;
            const int channel = first_channel + item / PART_PITCH * THREAD_CHANNELS + within / Row::TILE_QUADS;
            const int x = left + 4 * (within % Row::TILE_QUADS - Row::LEFT);
            const bool inside = within < PART_QUADS && channel < depth && uint32(x) < uint32(w);
            sources[copy] = inside ? (int(blockIdx.z) * depth + channel) * plane + x : -4;
        }
        const auto load_row = [&](int far_row) {
            const int y = top + far_row - BEFORE_Y;
            if (uint32(y) >= uint32(h)) return;
            UNROLL for (int copy = 0; copy < COPIES; ++copy) {
                if (copy * THREADS + thread >= RING_ROW_QUADS) break;
                float* target = ring(far_row)[copy * THREADS + thread].lanes;
                start_copy<4>(target, source + (uint32(sources[copy]) + y * w), sources[copy] >= 0);
            }
        };
        UNROLL for (int far_row = 0; far_row < TILE_ROWS - 1; ++far_row) load_row(far_row);
        const auto load = [&](int m) { load_row(m + TILE_ROWS - 1), load_weights(m, left, top); };

        float sums[THREAD_CHANNELS][4] = {};
        pipeline<STAGES>(TAPS_Y, load, [&](int m) {
            if (uint32(top + row + m - BEFORE_Y) >= uint32(h)) return;
            float weights[4 * TAPS_X];
            UNROLL for (int q = 0; q < TAPS_X; ++q)
                load_quad(weights + 4 * q, weights_of(m)[TAPS_LAST ? own * TAPS_X + q : q * PART_THREADS + own].lanes);
            const Quad<float>* far_quads = ring(row + m) + part * PART_PITCH + quad;
            UNROLL for (int c = 0; c < THREAD_CHANNELS; ++c) {
                float far[4 * Row::QUADS];
                UNROLL for (int q = 0; q < Row::QUADS; ++q)
                    load_quad(far + 4 * q, far_quads[c * Row::TILE_QUADS + q].lanes);
                UNROLL for (int n = 0; n < TAPS_X; ++n)
                    UNROLL for (int i = 0; i < 4; ++i)
                        sums[c][i] += weights[TAPS_LAST ? i * TAPS_X + n : 4 * n + i] * far[Row::start(n) + i];
            }
        });

        const int x = left + 4 * quad, y = top + row, own_channel = first_channel + part * THREAD_CHANNELS;
        if (y >= h || x >= w) return;
        const uint32 at = (blockIdx.z * depth + own_channel) * plane + y * w + x;
        UNROLL for (int c = 0; c < THREAD_CHANNELS; ++c)
            if (own_channel + c < depth) store_quad(result + (at + c * uint32(plane)), sums[c], float(scale));
    }
};
