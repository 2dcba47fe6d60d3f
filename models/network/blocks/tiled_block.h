// A residual pair, perhaps with its block's stem and head, on a tile that stays in shared memory (tensor_cores.py).
//
// Python defines the layers: WIDTH, STEM_SIDE (0 for no stem, 1, or 3 with a stride of 2), HAS_HEAD, HAS_REGION,
// INPUTS and OUTPUTS. It also defines the tile: STRIPS of 16 columns, and BANDS of ROWS rows. A warp computes one group
// of 32 channels for one band of one strip. A whole layer thus fits in registers, and takes its input's place.
//
// Each 3x3 layer spoils one more cell at the tile's edge, so tiles overlap, and a second pair in the same tile would cost
// more than its trip through memory does. A cell's sums do not depend on the tile.
#pragma once

#include "blocks/tensor_cores.h"
#include "common/region.h"

constexpr int GROUP = 32, GROUPS = WIDTH / GROUP, WARPS = STRIPS * BANDS * GROUPS;
constexpr int PITCH = 16 * STRIPS + 2, TILE_ROWS = BANDS * ROWS + 2, MARGIN = 2;
// The tile lies in planes of eight channels. A lane's 16 bytes of global memory are one word in each of four planes;
// the packed weights allow for this order.
constexpr int RUNS = (PITCH * TILE_ROWS + 15) / 16, PLANE = 16 * RUNS;

constexpr __device__ int shares(int total, int each) { return (total + each - 1) / each; }

// 16 input channels by a group of outputs.
struct Weights {
    static constexpr int VECTORS = 2 * WARP;
    uint4 first, second;

    static DEVICE Weights at(const uint4* lanes, int index) {
        return {__ldg(lanes + VECTORS * index), __ldg(lanes + VECTORS * index + WARP)};
    }
};

// 16 cells by a group of channels.
struct Sums {
    Product parts[4];

    static DEVICE Sums of(uint4 upper, uint4 lower) {
        return {{{upper.x, lower.x}, {upper.y, lower.y}, {upper.z, lower.z}, {upper.w, lower.w}}};
    }
    DEVICE uint4 upper() const { return {parts[0].upper, parts[1].upper, parts[2].upper, parts[3].upper}; }
    DEVICE uint4 lower() const { return {parts[0].lower, parts[1].lower, parts[2].lower, parts[3].lower}; }

    DEVICE void add(const Operand& cells, const Weights& weights) {
        multiply_add(parts[0], cells, weights.first.x, weights.first.y);
        multiply_add(parts[1], cells, weights.first.z, weights.first.w);
        multiply_add(parts[2], cells, weights.second.x, weights.second.y);
        multiply_add(parts[3], cells, weights.second.z, weights.second.w);
    }
    DEVICE Sums plus(uint4 bias) const {
        Sums total = of(bias, bias);
        UNROLL for (int i = 0; i < 4; ++i)
            total.parts[i] = {add_words(total.parts[i].upper, parts[i].upper), add_words(total.parts[i].lower, parts[i].lower)};
        return total;
    }
    DEVICE Sums relu() const {
        Sums kept;
        UNROLL for (int i = 0; i < 4; ++i) kept.parts[i] = {relu_word(parts[i].upper), relu_word(parts[i].lower)};
        return kept;
    }
    // Cells outside the picture or the region become the next layer's padding.
    DEVICE Sums masked(bool has_upper, bool has_lower) const {
        Sums kept;
        UNROLL for (int i = 0; i < 4; ++i) kept.parts[i] = {parts[i].upper & -has_upper, parts[i].lower & -has_lower};
        return kept;
    }
};

struct TiledBlock {
    const uint4* input;  // a BlockInput with INPUTS channels
    int64 cell_step, vector_step;
    int64 input_width, input_height;
    const uint4 *weights, *biases;  // of each layer in turn. The head leaves its bias to the next kernel.
    uint4* output;                  // (B, height, width, OUTPUTS)
    int64 width, height;
    Region region;
};

class Tile {
    static constexpr int STEM_STEPS = 2 * shares(INPUTS, GROUP), STEM_TAPS = STEM_SIDE * STEM_SIDE;
    static constexpr int STEPS = WIDTH / 16;

    const TiledBlock& block;
    uint4* const planes;
    const int lane = threadIdx.x % WARP, warp = __shfl_sync(~0u, threadIdx.x / WARP, 0);  // so that the compiler knows it is uniform
    const int left = blockIdx.x * (PITCH - 2 * MARGIN) - MARGIN, top = blockIdx.y * (TILE_ROWS - 2 * MARGIN) - MARGIN;
    // This warp's share of each 3x3 layer.
    const int group = warp / (STRIPS * BANDS), first_column = 1 + warp % STRIPS * 16, first_row = 1 + warp / STRIPS % BANDS * ROWS;
    const uint4 *weights = block.weights + lane, *biases = block.biases + lane % 4;

    // A bit for each of the region's tiles that may lie under this one, in rows of four.
    uint32 in_region = 0;
    static_assert(PITCH <= 3 * REGION_TILE && TILE_ROWS <= 3 * REGION_TILE, "the bits would not reach");
    // Counted from the one before the picture, where a margin may lie.
    static DEVICE int region_tile(int cell) { return uint32(cell + REGION_TILE) / REGION_TILE; }

    // Returns whether any result is wanted.
    DEVICE bool read_region() {
        const int x = (region_tile(left) + lane % 4 - 1) * REGION_TILE, y = (region_tile(top) + lane / 4 - 1) * REGION_TILE;
        const bool has = uint32(x) < uint32(block.width) && uint32(y) < uint32(block.height) && block.region.has(x, y);
        in_region = __ballot_sync(~0u, has);
        return __any_sync(~0u, has && x + REGION_TILE > left + MARGIN && x < left + PITCH - MARGIN &&
                                   y + REGION_TILE > top + MARGIN && y < top + TILE_ROWS - MARGIN);
    }

    DEVICE bool is_in_region(int x, int y) const {
        return !HAS_REGION || (in_region >> (4 * (region_tile(y) - region_tile(top)) + region_tile(x) - region_tile(left)) & 1);
    }

    DEVICE bool is_inside(int column, int row) const {
        const int x = left + column, y = top + row;
        return (uint32(x) < uint32(block.width)) & (uint32(y) < uint32(block.height)) & is_in_region(x, y);
    }

    DEVICE uint32* words(int its_group, int first_cell) const {
        return reinterpret_cast<uint32*>(planes + 4 * its_group * PLANE + first_cell) + lane;
    }
    DEVICE void put(int its_group, int first_cell, const Sums& sums) const {
        uint32* target = words(its_group, first_cell);
        UNROLL for (int i = 0; i < 4; ++i)
            target[4 * PLANE * i] = sums.parts[i].upper, target[4 * PLANE * i + WARP] = sums.parts[i].lower;
    }
    DEVICE Sums get(int its_group, int first_cell) const {
        const uint32* source = words(its_group, first_cell);
        Sums sums;
        UNROLL for (int i = 0; i < 4; ++i) sums.parts[i] = {source[4 * PLANE * i], source[4 * PLANE * i + WARP]};
        return sums;
    }

    // Where one of the tile's cells comes from. One outside the picture points at the nearest.
    struct Source {
        int x, y;
        uint32 first_vector;
        bool is_inside;
    };

    DEVICE Source source_of(int cell) const {
        constexpr int STRIDE = STEM_SIDE == 3 ? 2 : 1;
        const int column = left + uint32(cell) % PITCH, row = top + uint32(cell) / PITCH;
        const int x = clamp(column, 0, int(block.width) - 1), y = clamp(row, 0, int(block.height) - 1);
        const uint32 index = (blockIdx.z * int(block.input_height) + STRIDE * y) * int(block.input_width) + STRIDE * x;
        return {STRIDE * x, STRIDE * y, index * (uint32(block.cell_step) / 8), x == column && y == row && is_in_region(column, row)};
    }

    // This lane's eight channels of a group, or zeros outside the picture. Past the last channel the weights are zero.
    DEVICE uint4 read(const Source& source, int its_group, int across = 0, int down = 0) const {
        const uint32 vector = lesser(4 * its_group + lane % 4, INPUTS / 8 - 1), width = uint32(block.input_width);
        const bool exists = (!across || uint32(source.x + across) < width) && (!down || uint32(source.y + down) < uint32(block.input_height));
        const uint32 tap = exists ? (down * width + across) * (uint32(block.cell_step) / 8) : 0;
        const uint4 words = __ldg(block.input + (source.first_vector + tap + vector * (uint32(block.vector_step) / 8)));
        // Masking also frees each word from its vector. Otherwise the compiler copies it again for every product.
        const uint32 mask = -(exists & source.is_inside);
        return {words.x & mask, words.y & mask, words.z & mask, words.w & mask};
    }

    // The warps share the tile in runs of 16 cells. Each takes several at once, to have many loads in flight.
    static constexpr int OWN_RUNS = shares(RUNS, WARPS), ROUNDS = shares(OWN_RUNS, GROUPS == 1 ? 5 : GROUPS == 2 ? 3 : 2);
    static constexpr int AT_ONCE = shares(OWN_RUNS, ROUNDS);

    DEVICE void apply_stem(Sums (&sums)[AT_ONCE][GROUPS], const Source (&sources)[2 * AT_ONCE]) const {
        UNROLL for (int g = 0; g < GROUPS; ++g) {
            const uint4 bias = __ldg(biases + 4 * g);
            UNROLL for (int i = 0; i < AT_ONCE; ++i) sums[i][g] = Sums::of(bias, bias);
        }
        _Pragma("unroll 3") for (int tap = 0; tap < STEM_TAPS; ++tap) {
            const int across = STEM_SIDE == 3 ? tap / 3 - 1 : 0, down = STEM_SIDE == 3 ? tap % 3 - 1 : 0;
            UNROLL for (int step = 0; step < STEM_STEPS; step += 2) {
                uint4 upper[AT_ONCE], lower[AT_ONCE];
                UNROLL for (int i = 0; i < AT_ONCE; ++i) {
                    upper[i] = read(sources[2 * i], step / 2, across, down);
                    lower[i] = read(sources[2 * i + 1], step / 2, across, down);
                }
                UNROLL for (int g = 0; g < GROUPS; ++g) {
                    const int index = (g * STEM_STEPS + step) * STEM_TAPS + tap;
                    const Weights low = Weights::at(weights, index), high = Weights::at(weights, index + STEM_TAPS);
                    UNROLL for (int i = 0; i < AT_ONCE; ++i) {
                        sums[i][g].add({upper[i].x, lower[i].x, upper[i].y, lower[i].y}, low);
                        sums[i][g].add({upper[i].z, lower[i].z, upper[i].w, lower[i].w}, high);
                    }
                }
            }
        }
    }

    DEVICE void fill() {
        _Pragma("unroll 1") for (int run = warp * AT_ONCE; run < RUNS; run += WARPS * AT_ONCE) {
            Source sources[2 * AT_ONCE];
            UNROLL for (int i = 0; i < 2 * AT_ONCE; ++i) sources[i] = source_of(16 * run + 8 * i + lane / 4);
            Sums sums[AT_ONCE][GROUPS];
            if (STEM_SIDE) apply_stem(sums, sources);
            UNROLL for (int i = 0; i < AT_ONCE; ++i)
                UNROLL for (int g = 0; g < GROUPS; ++g) {
                    const Source &upper = sources[2 * i], &lower = sources[2 * i + 1];
                    if (STEM_SIDE) sums[i][g] = sums[i][g].relu().masked(upper.is_inside, lower.is_inside);
                    else sums[i][g] = Sums::of(read(upper, g), read(lower, g));
                }
            UNROLL for (int i = 0; i < AT_ONCE; ++i)
                UNROLL for (int g = 0; g < GROUPS; ++g) if (run + i < RUNS) put(g, 16 * (run + i), sums[i][g]);
        }
        if (STEM_SIDE) weights += Weights::VECTORS * GROUPS * STEM_STEPS * STEM_TAPS, biases += WIDTH / 8;
        __syncthreads();
    }

    DEVICE int own_cell(int row) const { return (first_row + row) * PITCH + first_column; }

    // A row of the tile is loaded once for the three rows that it reaches.
    template <int SIDE> DEVICE void convolve(Sums (&sums)[ROWS], int output_group) const {
        const uint4* corner = planes + own_cell(-SIDE / 2) - SIDE / 2 + lane % 16 + lane / 16 * PLANE;
        const uint4* lanes = weights + Weights::VECTORS * output_group * STEPS * SIDE * SIDE;
        // With few rows there is too little work to hide the weights' loads, unless those of later steps start early.
#pragma unroll ROWS <= 2 ? STEPS : 1
        for (int step = 0; step < STEPS; ++step) {
            UNROLL for (int across = 0; across < SIDE; ++across) {
                Weights taps[SIDE];
                UNROLL for (int down = 0; down < SIDE; ++down) taps[down] = Weights::at(lanes, (step * SIDE + across) * SIDE + down);
                UNROLL for (int row = 0; row < ROWS + SIDE - 1; ++row) {
                    const Operand cells = load_operand(corner + 2 * step * PLANE + row * PITCH + across);
                    UNROLL for (int down = 0; down < SIDE; ++down)
                        if (row >= down && row - down < ROWS) sums[row - down].add(cells, taps[down]);
                }
            }
        }
    }

    DEVICE Sums activated(const Sums& sums, int row) const {
        const int column = first_column + lane / 4;
        return sums.relu().masked(is_inside(column, first_row + row), is_inside(column + 8, first_row + row));
    }

    DEVICE void write(const Sums (&sums)[ROWS], int output_group) const {
        const int vector = 4 * output_group + lane % 4, column = first_column + lane / 4;
        const int last_column = lesser(PITCH - MARGIN, int(block.width) - left) - 1;
        const int last_row = lesser(TILE_ROWS - MARGIN, int(block.height) - top) - 1;
        const bool has_upper = vector < OUTPUTS / 8 && column >= MARGIN && column <= last_column;
        const bool has_lower = vector < OUTPUTS / 8 && column + 8 >= MARGIN && column + 8 <= last_column;
        const int cell = (int(blockIdx.z) * int(block.height) + top + first_row) * int(block.width) + left + column;
        uint4* target = block.output + int64(cell) * (OUTPUTS / 8) + vector;
        UNROLL for (int row = 0; row < ROWS; ++row, target += int(block.width) * (OUTPUTS / 8)) {
            const bool has_row = first_row + row >= MARGIN && first_row + row <= last_row;
            if (has_row && has_upper) target[0] = sums[row].upper();
            if (has_row && has_lower) target[OUTPUTS] = sums[row].lower();  // eight cells on
        }
    }

    // The frames push the weights out of the cache between launches, and a warp would wait for each step's in turn.
    DEVICE void prefetch_weights() const {
        constexpr int LINES = Weights::VECTORS / 8 * (GROUPS * (STEM_STEPS * STEM_TAPS + 2 * STEPS * 9) + HAS_HEAD * shares(OUTPUTS, GROUP) * STEPS);
        if (blockIdx.y || blockIdx.z) return;
        for (int line = blockIdx.x * blockDim.x + threadIdx.x; line < LINES; line += gridDim.x * blockDim.x)
            asm volatile("prefetch.global.L2 [%0];" : : "l"(block.weights + 8 * line));
    }

public:
    DEVICE Tile(const TiledBlock& block, uint4* planes) : block(block), planes(planes) {}

    DEVICE void run() {
        prefetch_weights();
        if (HAS_REGION && !read_region()) return;
        fill();
        Sums sums[ROWS];
        const uint4 first_bias = __ldg(biases + 4 * group);
        UNROLL for (int row = 0; row < ROWS; ++row) sums[row] = Sums::of(first_bias, first_bias);
        _Pragma("unroll 1") for (int layer = 0; layer < 2; ++layer) {
            convolve<3>(sums, group);
            weights += Weights::VECTORS * GROUPS * STEPS * 9, biases += WIDTH / 8;
            const bool is_last = layer == 1;
            if (is_last && !HAS_HEAD) break;
            const uint4 bias = is_last ? uint4{} : __ldg(biases + 4 * group);
            __syncthreads();
            UNROLL for (int row = 0; row < ROWS; ++row) {
                // The pair's input starts its second layer's sums, as it leaves the tile.
                const Sums skip = is_last ? Sums{} : get(group, own_cell(row));
                put(group, own_cell(row), activated(sums[row], row));
                sums[row] = skip.plus(bias);
            }
            __syncthreads();
        }
        if (!HAS_HEAD) {
            UNROLL for (int row = 0; row < ROWS; ++row) sums[row] = sums[row].relu();
            return write(sums, group);
        }
        _Pragma("unroll 1") for (int output_group = group; output_group < shares(OUTPUTS, GROUP); output_group += GROUPS) {
            UNROLL for (int row = 0; row < ROWS; ++row) sums[row] = {};
            convolve<1>(sums, output_group);
            write(sums, output_group);
        }
    }
};

// Sixteen warps on a multiprocessor leave each thread 128 registers.
extern "C" __global__ void __launch_bounds__(WARP * WARPS, 16 / WARPS) tiled_block(const TiledBlock block) {
    extern __shared__ uint4 planes[];
    Tile(block, planes).run();
}
