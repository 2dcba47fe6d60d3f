// The sum over channels of correlation_tiles.cu, which makes a volume.
#pragma once

#include "correlations/correlation_steps.h"

// A thread takes THREAD_ROWS quads, one above the other, and one row of `second`. That is another row of taps for each.
template <int TILE_ROWS, int THREAD_ROWS, int STEP_CHANNELS, int STAGES> struct Correlate {
    float* volume;
    const float *first, *second;
    int64 channels, height, width;
    double scale;

    typedef Reach<CENTRE_X> Row;
    static constexpr int PARTS = TAPS_Y + THREAD_ROWS - 1, PART_THREADS = ROW_QUADS * TILE_ROWS / THREAD_ROWS;
    static constexpr int THREADS = PARTS * PART_THREADS;
    // A channel's stage holds the quads of `first`, and then those of `second`.
    static constexpr int NEAR_QUADS = ROW_QUADS * TILE_ROWS;
    static constexpr int QUADS = NEAR_QUADS + Row::TILE_QUADS * (TILE_ROWS + TAPS_Y - 1);
    static constexpr int COPIES = (QUADS + THREADS - 1) / THREADS;

    DEVICE void operator()() const { (*this)(blockIdx.x); }

    DEVICE void operator()(uint32 block) const {
        const int h = height, w = width, plane = h * w, depth = channels, thread = threadIdx.x;
        const int left = block * COLUMNS, top = blockIdx.y * TILE_ROWS;
        const int quad = thread % ROW_QUADS, row = thread % PART_THREADS / ROW_QUADS * THREAD_ROWS;
        const int part = thread / PART_THREADS;

        const float* sources[COPIES];
        bool inside[COPIES];
        UNROLL for (int copy = 0; copy < COPIES; ++copy) {
            const int item = copy * THREADS + thread, far = item - NEAR_QUADS;
            const int y = top + (far < 0 ? item / ROW_QUADS : far / Row::TILE_QUADS - CENTRE_Y);
            const int x = left + 4 * (far < 0 ? item % ROW_QUADS : far % Row::TILE_QUADS - Row::LEFT);
            inside[copy] = uint32(y) < uint32(h) && uint32(x) < uint32(w);
            sources[copy] = (far < 0 ? first : second) + (blockIdx.z * depth * plane + (inside[copy] ? y * w + x : 0));
        }
        const auto stage = [](int step) { return shared_quads + step % STAGES * (STEP_CHANNELS * QUADS); };
        const auto load = [&](int step) {
            UNROLL for (int copy = 0; copy < COPIES; ++copy) {
                if (copy * THREADS + thread >= QUADS) break;
                UNROLL for (int c = 0; c < STEP_CHANNELS; ++c) {
                    const int channel = step * STEP_CHANNELS + c;
                    start_copy<4>(stage(step)[c * QUADS + copy * THREADS + thread].lanes,
                                  sources[copy] + uint32(channel) * plane, inside[copy] && channel < depth);
                }
            }
        };
        float sums[THREAD_ROWS][TAPS_X][4] = {};
        pipeline<STAGES>((depth + STEP_CHANNELS - 1) / STEP_CHANNELS, load, [&](int step) {
            const Quad<float>* near_quads = stage(step) + row * ROW_QUADS + quad;
            const Quad<float>* far_quads = stage(step) + NEAR_QUADS + (row + part) * Row::TILE_QUADS + quad;
            UNROLL for (int c = 0; c < STEP_CHANNELS; ++c) {
                float near[4], far[4 * Row::QUADS];
                UNROLL for (int q = 0; q < Row::QUADS; ++q) load_quad(far + 4 * q, far_quads[c * QUADS + q].lanes);
                UNROLL for (int r = 0; r < THREAD_ROWS; ++r) {
                    load_quad(near, near_quads[c * QUADS + r * ROW_QUADS].lanes);
                    UNROLL for (int n = 0; n < TAPS_X; ++n)
                        UNROLL for (int i = 0; i < 4; ++i) sums[r][n][i] += near[i] * far[Row::start(n) + i];
                }
            }
        });

        const int x = left + 4 * quad;
        const bool row_is_inside = uint32(top + row + part - CENTRE_Y) < uint32(h);
        UNROLL for (int r = 0; r < THREAD_ROWS; ++r)
            UNROLL for (int n = 0; n < TAPS_X; ++n)
                UNROLL for (int i = 0; i < 4; ++i) {
                    const int far_quad = x + 4 * ((Row::start(n) + i) / 4 - Row::LEFT);
                    sums[r][n][i] = row_is_inside && uint32(far_quad) < uint32(w) ? float(scale) * sums[r][n][i] : 0;
                }
        UNROLL for (int r = 0; r < THREAD_ROWS; ++r) {
            // The parts at either end have no row of taps for some of their quads.
            const int first_tap = uint32(part - r) < TAPS_Y ? (part - r) * TAPS_X : -1;
            if (TAPS_LAST) {
                store_taps_last(sums[r], first_tap, left, top + r);
            } else if (first_tap >= 0 && top + row + r < h && x < w) {
                const uint32 at = (blockIdx.z * TAPS + first_tap) * plane + (top + row + r) * w + x;
                UNROLL for (int n = 0; n < TAPS_X; ++n) store_quad(volume + (at + n * plane), sums[r][n]);
            }
        }
    }

    // One pixel of each quad at a time goes through shared memory, from where a warp can store its taps side by side.
    DEVICE void store_taps_last(const float (*sums)[4], int first_tap, int left, int top) const {
        constexpr uint32 TEAM = THREADS < WARP ? THREADS : WARP, TEAMS = THREADS / TEAM;
        const uint32 team = threadIdx.x / TEAM, member = threadIdx.x % TEAM;
        float* taps = shared_quads[0].lanes;
        UNROLL for (int i = 0; i < 4; ++i) {
            __syncthreads();
            if (first_tap >= 0)
                UNROLL for (int n = 0; n < TAPS_X; ++n)
                    taps[threadIdx.x % PART_THREADS * TAPS + first_tap + n] = sums[n][i];
            __syncthreads();
            UNROLL for (uint32 done = 0; done < PART_THREADS; done += TEAMS) {
                const uint32 owner = done + team;
                const int y = top + owner / ROW_QUADS * THREAD_ROWS, x = left + owner % ROW_QUADS * 4;
                if (team >= TEAMS || owner >= PART_THREADS || y >= int(height) || x >= int(width)) continue;
                float* target = volume + (((blockIdx.z * int(height) + y) * int(width) + x) * TAPS + member);
                UNROLL for (int tap = 0; tap < TAPS; tap += TEAM)
                    if (tap + member < TAPS) target[i * TAPS + tap] = taps[owner * TAPS + member + tap];
            }
        }
    }
};
