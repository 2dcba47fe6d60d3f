// SeparableConv from shared memory, with float32 sums. Each value that is read from there feeds several multiply-adds.
//
// Python defines FILTER_SIZE, and GROUP, which divides the channel count. A thread takes PIXELS pixels of one column,
// whose windows overlap, and holds TAPS of each one's vertical taps in registers. A block is WARPS warps high.
#include "common/blocks.h"
#include "common/lanes.h"

#define FOR_PIXELS(p) UNROLL for (int p = 0; p < PIXELS; ++p)

template <class T> struct Separable {
    const T *image, *vertical, *horizontal;
    Shape shape;  // The result's.

    DEVICE int image_width() const { return int(shape.width) + FILTER_SIZE - 1; }
    DEVICE int image_height() const { return int(shape.height) + FILTER_SIZE - 1; }
    DEVICE int image_start(int item, int channel) const {
        return (item * int(shape.channels) + channel) * image_height() * image_width();
    }
};

template <int COUNT> struct Taps {
    static constexpr int count = COUNT;
};

// Calls pass(first, Taps<count>) for each run of vertical taps. Zeros in place of a short last run would let a NaN in.
template <class Pass> DEVICE void for_each_pass(Pass pass) {
#pragma unroll 1
    for (int first = 0; first + TAPS <= FILTER_SIZE; first += TAPS) pass(first, Taps<TAPS>());
    if constexpr (FILTER_SIZE % TAPS != 0) pass(FILTER_SIZE / TAPS * TAPS, Taps<FILTER_SIZE % TAPS>());
}

template <class T> struct Tile {
    static constexpr int COLUMNS = WARP + FILTER_SIZE - 1, ROWS = WARPS * PIXELS + TAPS - 1;
    typedef float Shared[GROUP][ROWS][COLUMNS];

    const Separable<T>& conv;
    Shared& shared;
    uint32 pixels[PIXELS];  // Clamped into the result.
    bool exists[PIXELS];

    DEVICE Tile(const Separable<T>& conv, Shared& shared) : conv(conv), shared(shared) {
        const int height = int(conv.shape.height), width = int(conv.shape.width), x = blockIdx.x * WARP + threadIdx.x;
        FOR_PIXELS(p) {
            const int y = (blockIdx.y * WARPS + threadIdx.y) * PIXELS + p;
            pixels[p] = lesser(y, height - 1) * width + lesser(x, width - 1), exists[p] = x < width && y < height;
        }
    }

    DEVICE uint32 at(int planes, int plane, int p) const {
        return (blockIdx.z * planes + plane) * conv.shape.plane() + pixels[p];
    }
    DEVICE float value(int c, int row, int i) const { return shared[c][threadIdx.y * PIXELS + row][threadIdx.x + i]; }

    DEVICE void stage(int channel, int first_tap) const {
        __syncthreads();
#pragma unroll 4
        for (int item = threadIdx.y * WARP + threadIdx.x; item < ROWS * COLUMNS; item += WARPS * WARP) {
            const int row = item / COLUMNS, column = item % COLUMNS;
            const int y = lesser<int>(blockIdx.y * WARPS * PIXELS + first_tap + row, conv.image_height() - 1);
            const int pixel = y * conv.image_width() + lesser<int>(blockIdx.x * WARP + column, conv.image_width() - 1);
            FOR_GROUP(c) shared[c][row][column] = conv.image[conv.image_start(blockIdx.z, channel + c) + pixel];
        }
        __syncthreads();
    }

    template <int COUNT> DEVICE void load_vertical(int first, float (&weights)[PIXELS][COUNT]) const {
        FOR_PIXELS(p)
            UNROLL for (int j = 0; j < COUNT; ++j) weights[p][j] = conv.vertical[at(FILTER_SIZE, first + j, p)];
    }

    // Calls step(i, weights) for each horizontal tap, while the next one's weights are on their way.
    template <class Step> DEVICE void for_each_column(Step step) const {
        float coming[PIXELS];
        FOR_PIXELS(p) coming[p] = conv.horizontal[at(FILTER_SIZE, 0, p)];
#pragma unroll 1
        for (int i = 0; i < FILTER_SIZE; ++i) {
            float weights[PIXELS];
            FOR_PIXELS(p) weights[p] = coming[p];
            FOR_PIXELS(p) coming[p] = conv.horizontal[at(FILTER_SIZE, lesser(i + 1, FILTER_SIZE - 1), p)];
            finish_fetches();
            step(i, weights);
        }
    }
};

template <class T> struct Forward {
    T* result;
    Separable<T> conv;

    DEVICE void operator()() const {
        __shared__ typename Tile<T>::Shared shared;
        const Tile<T> tile(conv, shared);
        const int channels = int(conv.shape.channels);
        for (int channel = 0; channel < channels; channel += GROUP) {
            float totals[GROUP][PIXELS] = {};
            for_each_pass([&](int first, auto taps) {
                constexpr int COUNT = decltype(taps)::count;
                tile.stage(channel, first);
                float vertical[PIXELS][COUNT];
                tile.load_vertical(first, vertical);
                tile.for_each_column([&](int i, const float* horizontal) {
                    FOR_GROUP(c) {
                        float sums[PIXELS] = {};
                        UNROLL for (int j = 0; j < COUNT; ++j)
                            FOR_PIXELS(p) sums[p] += vertical[p][j] * tile.value(c, p + j, i);
                        FOR_PIXELS(p) totals[c][p] += sums[p] * horizontal[p];
                    }
                });
            });
            FOR_GROUP(c)
                FOR_PIXELS(p)
                    if (tile.exists[p]) result[tile.at(channels, channel + c, p)] = totals[c][p];
        }
    }
};
BLOCK_KERNEL(separable_conv, Forward, WARPS * WARP, 3)

// Both filters' gradients come from one sum over the channels. Either may be null.
template <class T> struct FilterBackward {
    T* grad_vertical;
    float* grad_horizontal;  // Each pass adds to it.
    const T* grad;
    Separable<T> conv;

    DEVICE void operator()() const {
        __shared__ typename Tile<T>::Shared shared;
        const Tile<T> tile(conv, shared);
        const int channels = int(conv.shape.channels);
        for_each_pass([&](int first, auto taps) {
            constexpr int COUNT = decltype(taps)::count;
            float vertical[PIXELS][COUNT], totals[PIXELS][COUNT] = {};
            tile.load_vertical(first, vertical);
            for (int channel = 0; channel < channels; channel += GROUP) {
                float grads[GROUP][PIXELS];
                FOR_GROUP(c)
                    FOR_PIXELS(p) grads[c][p] = grad[tile.at(channels, channel + c, p)];
                tile.stage(channel, first);
                tile.for_each_column([&](int i, const float* horizontal) {
                    float sums[PIXELS] = {};
                    UNROLL for (int j = 0; j < COUNT; ++j)
                        FOR_PIXELS(p) {
                            float dot = grads[0][p] * tile.value(0, p + j, i);
                            UNROLL for (int c = 1; c < GROUP; ++c) dot += grads[c][p] * tile.value(c, p + j, i);
                            totals[p][j] += dot * horizontal[p], sums[p] += dot * vertical[p][j];
                        }
                    // Only this thread adds to these, so the order is fixed. Unlike +=, an atomic waits for no load.
                    if (!grad_horizontal) return;
                    float* targets[PIXELS];
                    FOR_PIXELS(p) targets[p] = grad_horizontal + tile.at(FILTER_SIZE, i, p);
                    if (first || channel) {
                        FOR_PIXELS(p) if (tile.exists[p]) atomicAdd(targets[p], sums[p]);
                    } else {
                        FOR_PIXELS(p) if (tile.exists[p]) *targets[p] = sums[p];
                    }
                });
            }
            FOR_PIXELS(p)
                UNROLL for (int j = 0; j < COUNT; ++j)
                    if (grad_vertical && tile.exists[p])
                        grad_vertical[tile.at(FILTER_SIZE, first + j, p)] = totals[p][j];
        });
    }
};
BLOCK_KERNEL(separable_conv_filter_backward, FilterBackward, WARPS * WARP, 3)

// A gather. A block takes IMAGE_ROWS rows of the image, a column for each thread, and walks down the rows of sources
// that reach them. Of each source it stages the vertical taps that fall on those rows, and then the gradients.
template <class T> struct ImageBackward {
    T* grad_image;
    const T* grad;
    Separable<T> conv;

    static constexpr int THREADS = WARPS * WARP, SOURCES = THREADS + FILTER_SIZE - 1;
    static constexpr int QUADS = (IMAGE_ROWS + GROUP + 3) / 4;

    DEVICE void operator()() const {
        __shared__ Quad<float> shared[SOURCES][QUADS | 1];  // An odd pitch spreads the threads over all banks.
        const int height = int(conv.shape.height), width = int(conv.shape.width), plane = conv.shape.plane();
        const int channels = int(conv.shape.channels), groups = channels / GROUP;
        const int item = blockIdx.z, channel = blockIdx.x % groups * GROUP, top = blockIdx.y * IMAGE_ROWS;
        const int thread = threadIdx.y * WARP + threadIdx.x, left = blockIdx.x / groups * THREADS, x = left + thread;
        const T* grads = grad + (item * channels + channel) * plane;
        const T* vertical = conv.vertical + item * FILTER_SIZE * plane;
        const T* horizontal = conv.horizontal + item * FILTER_SIZE * plane;

        float totals[IMAGE_ROWS][GROUP] = {};
        for (int y = greater(top - FILTER_SIZE + 1, 0); y < lesser(top + IMAGE_ROWS, height); ++y) {
            __syncthreads();
            for (int source = thread; source < SOURCES; source += THREADS) {
                const int column = left + source - (FILTER_SIZE - 1), pixel = y * width + column;
                float values[4 * QUADS] = {};
                if (uint32(column) < uint32(width)) {
                    UNROLL for (int row = 0; row < IMAGE_ROWS; ++row)
                        values[row] = vertical[clamp(top + row - y, 0, FILTER_SIZE - 1) * plane + pixel];
                    FOR_GROUP(c) values[IMAGE_ROWS + c] = grads[c * plane + pixel];
                }
                UNROLL for (int q = 0; q < QUADS; ++q) store_quad(shared[source][q].lanes, values + 4 * q);
            }
            __syncthreads();

            float sums[IMAGE_ROWS][GROUP] = {};
#pragma unroll 1
            for (int first = 0; first < FILTER_SIZE; first += TAPS) {
                float weights[TAPS];
                UNROLL for (int step = 0; step < TAPS; ++step) {
                    const int i = first + step;
                    const bool exists = i < FILTER_SIZE && uint32(x - i) < uint32(width);
                    weights[step] = exists ? float(horizontal[uint32(i * plane + y * width + x - i)]) : 0;
                }
                finish_fetches();
                UNROLL for (int step = 0; step < TAPS; ++step) {
                    if (FILTER_SIZE % TAPS && first + step >= FILTER_SIZE) break;
                    float values[4 * QUADS];
                    UNROLL for (int q = 0; q < QUADS; ++q)
                        load_quad(values + 4 * q, shared[thread + FILTER_SIZE - 1 - first - step][q].lanes);
                    FOR_GROUP(c) {
                        const float pull = values[IMAGE_ROWS + c] * weights[step];
                        UNROLL for (int row = 0; row < IMAGE_ROWS; ++row) sums[row][c] += pull * values[row];
                    }
                }
            }
            UNROLL for (int row = 0; row < IMAGE_ROWS; ++row)
                if (uint32(top + row - y) < FILTER_SIZE) FOR_GROUP(c) totals[row][c] += sums[row][c];
        }
        UNROLL for (int row = 0; row < IMAGE_ROWS; ++row) {
            if (x >= conv.image_width() || top + row >= conv.image_height()) break;
            const int pixel = (top + row) * conv.image_width() + x;
            FOR_GROUP(c) grad_image[conv.image_start(item, channel + c) + pixel] = totals[row][c];
        }
    }
};
BLOCK_KERNEL(separable_conv_image_backward, ImageBackward, WARPS * WARP, 3)
