// A block's layers on a CPU, over (B, height, width, channels) floats (cpu_blocks.py).
//
// A 3x3 layer uses Winograd's F(4x4, 3x3), which takes 36 products for 16 cells where the plain sums take 144.
#include "lanes.h"

// A product keeps RUN x 2 vectors of sums in registers. AVX-512 and Arm have 32 of them, and the others 16.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int RUN = 12;
#else
constexpr int RUN = 6;
#endif

// ROWS rows of `depth` values, times a matrix whose columns are packed in panels: (outputs / PANEL, depth, PANEL).
// `take(row, column, sums)` gets each vector of the result.
template <int ROWS, class Take> DEVICE void multiply(const float* rows, const float* matrix, int depth, int outputs, Take take) {
    for (int column = 0; column < outputs; column += 2 * LANES) {
        const float* weights = matrix + column / PANEL * PANEL * depth + column % PANEL;
        Lanes sums[ROWS][2] = {};
        for (int i = 0; i < depth; ++i, weights += PANEL) {
            const Lanes low = lanes_at(weights), high = lanes_at(weights + LANES);
            UNROLL for (int row = 0; row < ROWS; ++row) {
                const float value = rows[int64(row) * depth + i];
                sums[row][0] += low * value, sums[row][1] += high * value;
            }
        }
        UNROLL for (int row = 0; row < ROWS; ++row) take(row, column, sums[row][0]), take(row, column + LANES, sums[row][1]);
    }
}

// A 1x1 layer. y counts runs of CELLS_AT_ONCE cells.
struct Pointwise {
    const float* input;
    int64 cells, inputs;
    const float *weights, *bias;  // Without a bias there is no ReLU either.
    float* output;
    int64 outputs;  // The weights and the bias are padded to whole panels, and the output is not.

    template <int ROWS> DEVICE void run(int64 cell) const {
        const int width = int(outputs);
        float* target = output + cell * width;
        for (int64 ahead = ROWS * inputs; ahead < 2 * ROWS * inputs; ahead += 16) __builtin_prefetch(input + cell * inputs + ahead);
        multiply<ROWS>(input + cell * inputs, weights, int(inputs), width, [&](int row, int column, Lanes sums) {
            if (column >= width) return;
            if (bias) sums = relu(sums + lanes_at(bias + column));
            if (column + LANES <= width) lanes_at(target + row * width + column) = sums;
            else memcpy(target + row * width + column, &sums, sizeof(float) * (width - column));
        });
    }

    DEVICE void operator()(int, int y, int) const {
        int64 cell = int64(y) * CELLS_AT_ONCE;
        const int64 end = lesser<int64>(cells, cell + CELLS_AT_ONCE);
        for (; cell + RUN <= end; cell += RUN) run<RUN>(cell);
        for (; cell < end; ++cell) run<1>(cell);
    }
};
CPU_KERNEL(pointwise_float32, Pointwise)

DEVICE void spread(Lanes (&v)[6]) {
    const Lanes even = v[4] - v[2] * 4, odd = v[3] - v[1] * 4, near = v[4] - v[2], far = v[3] - v[1];
    v[0] = (v[0] - v[2]) * 4 + near, v[5] = v[5] - v[3] - far * 4;
    v[1] = even + odd, v[2] = even - odd, v[3] = near + far * 2, v[4] = near - far * 2;
}

// The four results take the first places.
DEVICE void gather(Lanes (&v)[6]) {
    const Lanes sum = v[1] + v[2], difference = v[1] - v[2], far_sum = v[3] + v[4], far_difference = v[3] - v[4];
    v[0] = v[0] + sum + far_sum, v[1] = difference + far_difference * 2;
    v[2] = sum + far_sum * 4, v[3] = difference + far_difference * 8 + v[5];
}

// A 3x3 layer and its ReLU. Each z takes an equal share of the 4x4 tiles, and no value depends on that share.
struct Winograd {
    const float* input;
    int64 batch, height, width, channels;  // whole panels of channels
    const float *weights, *bias;           // a matrix for each of the 36 places
    float* output;
    int64 adds_output;  // for a pair's second layer, whose input lies there
    float* scratch;     // (workers, 37, TILES_AT_ONCE * channels + 16)
    int64 workers;

    struct Tile {
        int x, y;
        int64 start;  // of its top left cell
    };

    DEVICE int64 tiles_across() const { return (width + 3) / 4; }
    DEVICE int64 tiles_down() const { return (height + 3) / 4; }
    DEVICE Tile tile(int64 index) const {
        const int64 row = index / tiles_across(), x = 4 * (index % tiles_across()), y = 4 * (row % tiles_down());
        return {int(x), int(y), ((row / tiles_down() * height + y) * width + x) * channels};
    }
    // The extra cache line keeps the 36 places from sharing one cache set.
    DEVICE int64 place_step() const { return TILES_AT_ONCE * channels + 16; }

    template <bool AT_BORDER> DEVICE void transform_input(Tile tile, float* target) const {
        for (int c = 0; c < channels; c += LANES) {
            Lanes rows[6][6];
            UNROLL for (int j = 0; j < 6; ++j) {
                UNROLL for (int i = 0; i < 6; ++i) {
                    const bool exists = !AT_BORDER || (uint32(tile.x + i - 1) < width && uint32(tile.y + j - 1) < height);
                    rows[j][i] = exists ? lanes_at(input + (tile.start + ((j - 1) * width + i - 1) * channels + c)) : Lanes{};
                }
                spread(rows[j]);
            }
            UNROLL for (int i = 0; i < 6; ++i) {
                Lanes column[6] = {rows[0][i], rows[1][i], rows[2][i], rows[3][i], rows[4][i], rows[5][i]};
                spread(column);
                UNROLL for (int j = 0; j < 6; ++j) lanes_at(target + (6 * j + i) * place_step() + c) = column[j];
            }
        }
    }

    DEVICE void transform_output(Tile tile, const float* products) const {
        for (int c = 0; c < channels; c += LANES) {
            Lanes rows[4][6];
            UNROLL for (int i = 0; i < 6; ++i) {
                Lanes column[6];
                UNROLL for (int j = 0; j < 6; ++j) column[j] = lanes_at(products + (6 * j + i) * place_step() + c);
                gather(column);
                UNROLL for (int j = 0; j < 4; ++j) rows[j][i] = column[j];
            }
            UNROLL for (int j = 0; j < 4; ++j) {
                gather(rows[j]);
                UNROLL for (int i = 0; i < 4; ++i) {
                    if (tile.x + i >= width || tile.y + j >= height) continue;
                    Lanes& cell = lanes_at(output + tile.start + (j * width + i) * channels + c);
                    const Lanes sums = rows[j][i] + lanes_at(bias + c);
                    cell = relu(adds_output ? sums + cell : sums);
                }
            }
        }
    }

    // Memory is idle during the products, so they fetch the tiles' outputs and the next tiles' inputs meanwhile.
    DEVICE void prefetch(Tile tile, const float* values, int first_row) const {
        for (int j = first_row; j < first_row + 4; ++j)
            for (int i = 0; i < 4 * channels; i += 16) __builtin_prefetch(values + (tile.start + j * width * channels + i), 0, 2);
    }

    // A width that the compiler knows turns a product's many row pointers into offsets, which need no registers.
    DEVICE void operator()(int, int, int worker) const {
        if (channels == 32) run<32>(worker);
        else if (channels == 64) run<64>(worker);
        else run<0>(worker);
    }

    template <int KNOWN_WIDTH> DEVICE void run(int worker) const {
        static_assert(TILES_AT_ONCE % RUN == 0 && TILES_AT_ONCE <= 36, "see the loop over places");
        const int64 total = batch * tiles_down() * tiles_across(), end = total * (worker + 1) / workers;
        const int depth = KNOWN_WIDTH ? KNOWN_WIDTH : int(channels);
        // Each place's products go where the place before it had its inputs.
        float *products = scratch + 37 * place_step() * worker, *inputs = products + place_step();
        for (int64 first = total * worker / workers; first < end; first += TILES_AT_ONCE) {
            const int count = int(lesser<int64>(TILES_AT_ONCE, end - first));
            Tile tiles[TILES_AT_ONCE];
            for (int i = 0; i < count; ++i) {
                const Tile own = tiles[i] = tile(first + i);
                if (own.x > 0 && own.y > 0 && own.x + 4 < width && own.y + 4 < height) transform_input<false>(own, inputs + i * depth);
                else transform_input<true>(own, inputs + i * depth);
            }
            for (int place = 0; place < 36; ++place) {
                if (place < count) prefetch(tiles[place], output, 0), prefetch(tile(first + count + place), input, 1);
                for (int i = 0; i < count; i += RUN) {
                    float* target = products + place * place_step() + i * depth;
                    multiply<RUN>(target + place_step(), weights + int64(place) * depth * depth, depth, depth,
                                  [&](int row, int column, Lanes sums) { lanes_at(target + row * depth + column) = sums; });
                }
            }
            for (int i = 0; i < count; ++i) transform_output(tiles[i], products + i * depth);
        }
    }
};
CPU_KERNEL(winograd_float32, Winograd)
