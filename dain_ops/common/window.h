// The part of some planes that a tile of pixels lands on, copied into shared memory.
//
// A warp's landings slant across several rows, so a direct load touches several lines of cache, for each tap and plane.
// Here each value is loaded once, and one read from shared memory serves four planes. A tile whose landings lie too far
// apart reads directly.
//
// Python defines TILE_WARPS, THREAD_ROWS and WINDOW_CELLS.
#pragma once

#include "common/landing.h"
#include "common/planes.h"

constexpr int TILE_THREADS = WARP * TILE_WARPS, TILE_ROWS = TILE_WARPS * THREAD_ROWS;
#define FOR_THREAD_ROWS(row) UNROLL for (int row = 0; row < THREAD_ROWS; ++row)

DEVICE int tile_thread() { return threadIdx.y * WARP + threadIdx.x; }

// A thread's pixels, one below the other. One past the image stands in for the nearest pixel, so that it can go through
// the same barriers.
struct TilePixels {
    int left, top, height, width;

    DEVICE TilePixels(int tile_column, const Shape& shape)
        : left(tile_column * WARP), top(blockIdx.y * TILE_ROWS), height(shape.height), width(shape.width) {}

    DEVICE int x() const { return left + threadIdx.x; }
    DEVICE int y(int row) const { return top + threadIdx.y * THREAD_ROWS + row; }
    DEVICE bool exists(int row) const { return x() < width && y(row) < height; }
    DEVICE Run run(int row) const { return {lesser(x(), width - 1), lesser(y(row), height - 1), int(blockIdx.z), 1}; }

    // Prefetches the tile that lies two below this one. A lane takes eight pixels of some planes.
    template <class T, int PLANES> DEVICE void expect(const Planes<T, PLANES>& planes) const {
        constexpr int AT_ONCE = WARP / 4 / THREAD_ROWS;
        const int column = left + threadIdx.x % 4 * 8, row = y(threadIdx.x / 4 % THREAD_ROWS) + 2 * TILE_ROWS;
        const int plane = threadIdx.x / (4 * THREAD_ROWS);
        const uint32 offset = plane * planes.size + row * width + column;
        UNROLL for (int done = 0; done < PLANES; done += AT_ONCE)
            if (column < width && row < height && done + plane < PLANES)
                prefetch(&planes[offset + done * planes.size]);
    }
};

// It serves the taps from 1 before each valid landing to 2 after it. PLANES is at most 5.
// `source(pixel, values)` gives a pixel's value in each plane.
template <int PLANES> struct Window {
    struct Shared {
        Quad<float> first_four[WINDOW_CELLS];
        float fifth[PLANES > 4 ? WINDOW_CELLS : 1];
        Quad<int> bounds[TILE_WARPS];
    };
    // Where a value comes from, and where it goes.
    struct Copy {
        int pixel, cell;
    };

    Shared& shared;
    bool fits;
    int height, width, left, top, columns, pitch, copies;
    uint32 inverse_columns;

    // The whole block calls it. landing_of(row) gives this thread's landings.
    template <class Landings> DEVICE Window(Shared& shared, const Shape& shape, Landings landing_of)
        : shared(shared), height(shape.height), width(shape.width) {
        constexpr int FAR = 1 << 28;
        Quad<int> bounds = {{FAR, FAR, FAR, FAR}};
        FOR_THREAD_ROWS(row) {
            const Landing<float> landing = landing_of(row);
            const int own[4] = {landing.x0[0], landing.y0[0], -landing.x0[0], -landing.y0[0]};
            if (landing.valid[0]) UNROLL for (int i = 0; i < 4; ++i) bounds.lanes[i] = lesser(bounds.lanes[i], own[i]);
        }
        UNROLL for (int& bound : bounds.lanes) bound = least_in_warp(bound);
        if (threadIdx.x == 0) shared.bounds[threadIdx.y] = bounds;
        __syncthreads();
        bounds = shared.bounds[threadIdx.x % TILE_WARPS];
        UNROLL for (int& bound : bounds.lanes) bound = least_in_warp(bound);

        left = bounds.lanes[0] - 1, top = bounds.lanes[1] - 1, columns = greater(3 - bounds.lanes[2] - left, 4);
        const int rows = greater(3 - bounds.lanes[3] - top, 0);
        pitch = (columns + 7) / 8 * 8;  // Neighbours in different rows then read different banks.
        fits = rows * pitch <= WINDOW_CELLS;
        copies = fits ? rows * columns : 0;
        inverse_columns = uint32(0x1.0001p32f * quick_inverse(float(columns)));  // Rounded up, to divide exactly.
    }

    DEVICE Copy copy(int index) const {
        const int row = __umulhi(index, inverse_columns), column = index - row * columns;
        return {pixel_at(left + column, top + row), row * pitch + column};
    }
    DEVICE int pixel_at(int x, int y) const { return clamp(y, 0, height - 1) * width + clamp(x, 0, width - 1); }
    DEVICE void put(int cell, const float* values) const {
        store_quad(shared.first_four[cell].lanes, values);
        if (PLANES > 4) shared.fifth[cell] = values[4];
    }

    // Each thread has the loads of BATCH cells in flight at once. A barrier must come before the first `read`.
    template <int BATCH, class Source> DEVICE void fill(const Source& source) const {
#pragma unroll 1
        for (int first = threadIdx.y * WARP * BATCH + threadIdx.x; first < copies; first += BATCH * TILE_THREADS) {
            Copy batch[BATCH];
            float values[BATCH][5] = {};
            UNROLL for (int i = 0; i < BATCH; ++i) {
                batch[i] = copy(i ? lesser(first + i * WARP, copies - 1) : first);
                source(batch[i].pixel, values[i]);
            }
            UNROLL for (int i = 0; i < BATCH; ++i) put(batch[i].cell, values[i]);
        }
    }

    // Calls use(j, i, values) for the taps from FIRST to LAST each way, counted from 0. The landing must be valid.
    template <int FIRST = 0, int LAST = 3, class Source, class Use>
    DEVICE void read(const Landing<float>& landing, const Source& source, Use use) const {
        float values[5];
        int x = landing.x0[0] - 1, y = landing.y0[0] - 1;
        if (__builtin_expect(fits, 1)) {
            UNROLL for (int j = FIRST; j <= LAST; ++j)
                UNROLL for (int i = FIRST; i <= LAST; ++i) {
                    const int cell = (y - top + j) * pitch + x - left + i;
                    load_quad(values, shared.first_four[cell].lanes);
                    if (PLANES > 4) values[4] = shared.fifth[cell];
                    use(j, i, values);
                }
            return;
        }
#ifndef __HIP__
        asm volatile("" : "+r"(x), "+r"(y));  // Or a loop around this would hold all these addresses in registers.
#endif
        UNROLL for (int j = FIRST; j <= LAST; ++j)
            UNROLL for (int i = FIRST; i <= LAST; ++i) {
                source(pixel_at(x + i, y + j), values);
                use(j, i, values);
            }
    }
};
