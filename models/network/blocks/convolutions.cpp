// A block's layers on a CPU, over (B, height, width, channels) floats (cpu.py).
//
// A 3x3 layer uses Winograd's F(4x4, 3x3), which takes 36 products for 16 cells where the plain sums take 144.
#include "blocks/products.h"
#include "common/region.h"

// A 1x1 layer. y counts the rows of the whole batch.
struct Pointwise {
    const float* input;
    int64 columns, inputs;
    const float *weights, *bias;  // Without a bias there is no ReLU either.
    float* output;
    int64 outputs;  // The weights and the bias are padded to whole panels, and the output is not.
    Region region;

    template <int ROWS> DEVICE void run(int64 cell) const {
        const int width = int(outputs);
        float* target = output + cell * width;
        const int64 soon = cell + 2 * ROWS;
        // Two cells make a row, so that the last line is asked for as the product ends.
        Lookahead<ROWS / 2> inputs_ahead(input + soon * inputs, 2 * inputs, 2 * inputs);
        Lookahead<ROWS / 2> outputs_ahead(output + soon * width, 2 * width, 2 * width);
        multiply<ROWS>(input + cell * inputs, weights, int(inputs), width, inputs_ahead, outputs_ahead, [&](int row, int column, Lanes sums) {
            if (column >= width) return;
            if (bias) sums = relu(sums + lanes_at(bias + column));
            if (column + LANES <= width) lanes_at(target + row * width + column) = sums;
            else memcpy(target + row * width + column, &sums, sizeof(float) * (width - column));
        });
    }

    DEVICE void operator()(int, int y, int) const {
        const int64 first = y * columns;
        if (columns < RUN) {
            for (int x = 0; x < columns; ++x) run<1>(first + x);
            return;
        }
        for (int x = 0; x < columns;)  // The last run overlaps the one before it.
            if (region.has(x, y)) run<RUN>(first + lesser<int64>(x, columns - RUN)), x += RUN;
            else x += REGION_TILE - x % REGION_TILE;
    }
};
CPU_KERNEL(pointwise_float32, Pointwise)

// The transforms evaluate at 0, at these points and their negatives, and at infinity. The usual 1 and 2 would double the
// rounding error.
constexpr float NEAR_POINT = 0.70710678f, FAR_POINT = 1.41421356f;

DEVICE void spread(Lanes (&v)[6]) {
    const Lanes near_even = v[4] - v[2] * 2, near_odd = v[3] - v[1] * 2, far_even = v[4] - v[2] * 0.5f, far_odd = v[3] - v[1] * 0.5f;
    v[0] = v[0] + v[4] - v[2] * 2.5f, v[5] = v[1] + v[5] - v[3] * 2.5f;
    v[1] = near_even + near_odd * NEAR_POINT, v[2] = near_even - near_odd * NEAR_POINT;
    v[3] = far_even + far_odd * FAR_POINT, v[4] = far_even - far_odd * FAR_POINT;
}

// The four results take the first places.
DEVICE void gather(Lanes (&v)[6]) {
    const Lanes near_sum = v[1] + v[2], near_difference = v[1] - v[2], far_sum = v[3] + v[4], far_difference = v[3] - v[4];
    v[0] = v[0] + near_sum + far_sum, v[1] = near_difference * NEAR_POINT + far_difference * FAR_POINT;
    v[2] = near_sum * 0.5f + far_sum * 2, v[3] = v[5] + near_difference * (NEAR_POINT / 2) + far_difference * (FAR_POINT * 2);
}

// A 3x3 layer and its ReLU. Each z takes an equal share of the 4x4 tiles in the region, and no value depends on that share.
template <class Factor> struct Winograd {
    const float* input;
    int64 batch, height, width, channels;  // whole panels of channels
    const Factor* weights;                 // a matrix for each of the 36 places
    const float* bias;
    float* output;
    int64 adds_output;  // for a pair's second layer, whose input lies there
    float* scratch;     // (workers, 37, TILES_AT_ONCE * channels + 16)
    int64 workers;
    Region region;

    struct Tile {
        int x, y;
        int64 start;  // of its top left cell
    };

    // Goes through the tiles that hold any of the region, row by row, and on past the last.
    class Cursor {
        const Winograd& layer;
        int x = -4, y = 0, item = 0;

      public:
        DEVICE Cursor(const Winograd& layer) : layer(layer) { advance(); }
        DEVICE bool is_past_the_end() const { return item >= layer.batch; }
        DEVICE Tile tile() const { return {x, y, ((item * layer.height + y) * layer.width + x) * layer.channels}; }
        DEVICE void advance() {
            const int width = int(layer.width), height = int(layer.height);
            do {
                if ((x += 4) >= width) x = 0, y += 4;
                if (y >= height) y = 0, ++item;
            } while (!is_past_the_end() && !layer.region.has_any(x, y, lesser(x + 3, width - 1), lesser(y + 3, height - 1)));
        }
    };

    DEVICE bool exists(int x, int y) const { return uint32(x) < width && uint32(y) < height && region.has(x, y); }
    DEVICE bool has_all_inputs(Tile tile) const {
        static_assert(REGION_TILE >= 6, "the corners must speak for all");
        return exists(tile.x - 1, tile.y - 1) && exists(tile.x + 4, tile.y - 1) && exists(tile.x - 1, tile.y + 4) && exists(tile.x + 4, tile.y + 4);
    }

    // The extra cache line keeps the 36 places from sharing one cache set.
    DEVICE int64 place_step() const { return TILES_AT_ONCE * channels + 16; }
    DEVICE int64 factor_step() const { return place_step() * IN_A_LANE<Factor>; }

    template <bool AT_BORDER> DEVICE void transform_input(Tile tile, Factor* target) const {
        bool has[6][6];
        if (AT_BORDER) for (int j = 0; j < 6; ++j) for (int i = 0; i < 6; ++i) has[j][i] = exists(tile.x + i - 1, tile.y + j - 1);
        for (int c = 0; c < channels; c += LANES) {
            Lanes rows[6][6];
            UNROLL for (int j = 0; j < 6; ++j) {
                UNROLL for (int i = 0; i < 6; ++i)
                    rows[j][i] = !AT_BORDER || has[j][i] ? lanes_at(input + (tile.start + ((j - 1) * width + i - 1) * channels + c)) : Lanes{};
                spread(rows[j]);
            }
            UNROLL for (int i = 0; i < 6; ++i) {
                Lanes column[6] = {rows[0][i], rows[1][i], rows[2][i], rows[3][i], rows[4][i], rows[5][i]};
                spread(column);
                UNROLL for (int j = 0; j < 6; ++j) store_factors(target + (6 * j + i) * factor_step() + c, column[j]);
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

    // A width that the compiler knows turns a product's many row pointers into offsets, which need no registers.
    DEVICE void operator()(int, int, int worker) const {
        if (channels == 32) run<32>(worker);
        else if (channels == 64) run<64>(worker);
        else run<0>(worker);
    }

    template <int KNOWN_WIDTH> DEVICE void run(int worker) const {
        static_assert(TILES_AT_ONCE % RUN == 0 && TILES_AT_ONCE <= 36, "see the loop over places");
        int64 total = 0;
        for (Cursor each(*this); !each.is_past_the_end(); each.advance()) ++total;
        const int64 begin = total * worker / workers, end = total * (worker + 1) / workers;
        Cursor next(*this);
        for (int64 i = 0; i < begin; ++i) next.advance();
        const int depth = KNOWN_WIDTH ? KNOWN_WIDTH : int(channels);
        // Each place's products go where the place before it had its inputs.
        float* products = scratch + 37 * place_step() * worker;
        Factor* inputs = reinterpret_cast<Factor*>(products + place_step());
        for (int64 first = begin; first < end; first += TILES_AT_ONCE) {
            const int count = int(lesser<int64>(TILES_AT_ONCE, end - first));
            Tile tiles[TILES_AT_ONCE];
            for (int i = 0; i < count; ++i, next.advance()) {
                const Tile own = tiles[i] = next.tile();
                if (has_all_inputs(own)) transform_input<false>(own, inputs + i * depth);
                else transform_input<true>(own, inputs + i * depth);
            }
            Cursor ahead = next;
            for (int place = 0; place < 36; ++place, ahead.advance()) {
                // Each place fetches the outputs of one tile, and the new inputs of one that comes next.
                const int64 length = place < count ? 4 * depth : 0, row_step = width * depth;
                Lookahead<4> inputs_ahead(input + ahead.tile().start + row_step, length, row_step);
                Lookahead<4> outputs_ahead(output + tiles[lesser(place, count - 1)].start, length, row_step);
                const Factor* matrix = weights + int64(place) * depth * depth;
                for (int i = 0; i < count; i += RUN) {
                    float* target = products + place * place_step() + i * depth;
                    multiply<RUN>(inputs + place * factor_step() + i * depth, matrix, depth, depth, inputs_ahead, outputs_ahead,
                                  [&](int row, int column, Lanes sums) { lanes_at(target + row * depth + column) = sums; });
                }
            }
            for (int i = 0; i < count; ++i) transform_output(tiles[i], products + i * depth);
        }
    }
};
CPU_KERNEL(winograd_float32, Winograd<float>)
CPU_KERNEL(winograd_in_bfloats_float32, Winograd<Bfloat>)

struct MultipliesBfloats {
    float* answer;

    DEVICE void operator()(int, int, int) const { *answer = MULTIPLIES_BFLOATS; }
};
CPU_KERNEL(multiplies_bfloats_float32, MultipliesBfloats)
