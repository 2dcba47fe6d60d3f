// A residual pair with its products in bfloat16, on the matrix unit (AMX) of recent Xeons (cpu.py).
//
// The sums, and the values that skip the pair, stay float32. The unit multiplies so fast that Winograd's transforms
// would cost more than they save.
#include "blocks/bfloats.h"
#include "common/region.h"

// A patch holds one plane for each panel of channels. Its rows follow each other, so a tap is a fixed offset.
constexpr int PLANE = PATCH_CELLS * PANEL;
constexpr int PATCH_WIDTH = PATCH_PITCH - 4;  // without the cells that two layers read on either side
constexpr int RUN = 32;                       // cells in one product
static_assert(PANEL == 32 && PATCH_PITCH % RUN == 0, "a product fills four of the unit's registers of 16x16 sums");

// For RUN cells and a panel of outputs. The weights are (input panels, 9 taps, 2, 16 input pairs, 16 outputs, 2).
struct Product {
    alignas(64) float sums[RUN][PANEL];

    static DEVICE int tap_offset(int tap) { return (tap / 3 * PATCH_PITCH + tap % 3) * PANEL; }

    // What the unit computes, so that any processor can test the rest.
    DEVICE void by_loops(const Bfloat* cells, const Bfloat* weights, int panels) {
        memset(sums, 0, sizeof sums);
        for (int step = 0; step < 9 * panels; ++step, weights += PANEL * PANEL) {
            const Bfloat* values = cells + step / 9 * PLANE + tap_offset(step % 9);
            for (int in = 0; in < PANEL; ++in) {
                float row[PANEL];
                for (int out = 0; out < PANEL; ++out) row[out] = widened(weights[((out / 16 * 16 + in / 2) * 16 + out % 16) * 2 + in % 2]);
                for (int cell = 0; cell < RUN; ++cell) {
                    const float value = widened(values[cell * PANEL + in]);
                    for (int out = 0; out < PANEL; out += LANES) lanes_at(sums[cell] + out) += lanes_at(row + out) * value;
                }
            }
        }
    }

#if MULTIPLIES_BFLOATS
#define LOAD(tile, address) asm volatile("tileloadd (%0,%1,1), %%tmm" #tile ::"r"(address), "r"(int64(64)) : "memory")
#define STORE(tile, address) asm volatile("tilestored %%tmm" #tile ", (%0,%1,1)" ::"r"(address), "r"(int64(128)) : "memory")
#define ADD_PRODUCT(sum, cells, weights) asm volatile("tdpbf16ps %%tmm" #weights ", %%tmm" #cells ", %%tmm" #sum ::)

    // Each of the eight registers is to hold 16 rows of 64 bytes.
    static DEVICE void claim_unit() {
        alignas(64) unsigned char shapes[64] = {1};
        for (int tile = 0; tile < 8; ++tile) shapes[16 + 2 * tile] = 64, shapes[48 + tile] = 16;
        asm volatile("ldtilecfg (%0)" ::"r"(shapes) : "memory");
    }
    static DEVICE void release_unit() { asm volatile("tilerelease" ::); }

    DEVICE void by_unit(const Bfloat* cells, const Bfloat* weights, int panels) {
        asm volatile("tilezero %%tmm0; tilezero %%tmm1; tilezero %%tmm2; tilezero %%tmm3" ::);
        for (int panel = 0; panel < panels; ++panel, cells += PLANE) {
            UNROLL for (int tap = 0; tap < 9; ++tap, weights += PANEL * PANEL) {
                const Bfloat* values = cells + tap_offset(tap);
                LOAD(4, values); LOAD(6, weights); ADD_PRODUCT(0, 4, 6);
                LOAD(7, weights + 16 * PANEL); ADD_PRODUCT(1, 4, 7);
                LOAD(5, values + 16 * PANEL); ADD_PRODUCT(2, 5, 6); ADD_PRODUCT(3, 5, 7);
            }
        }
        STORE(0, sums[0]); STORE(1, sums[0] + 16); STORE(2, sums[16]); STORE(3, sums[16] + 16);
    }
#else
    static DEVICE void claim_unit() {}
    static DEVICE void release_unit() {}
    DEVICE void by_unit(const Bfloat*, const Bfloat*, int) { __builtin_trap(); }  // See has_amx in kernels.py.
#endif
};

// The workers, z, take the patches in turn, and no value depends on their number.
struct AmxPair {
    const float* input;
    int64 batch, height, width, channels;  // whole panels of channels
    struct {
        const Bfloat* weights;
        const float* bias;
    } first, second;
    float* output;
    Bfloat* scratch;  // (workers, 2, PATCH_CELLS * channels)
    int64 workers;
    int64 uses_unit;
    Region region;

    struct Patch {
        int x, y;     // of its first output
        int64 image;  // where that starts
    };

    DEVICE int panels() const { return int(channels / PANEL); }
    DEVICE bool exists(int x, int y) const { return uint32(x) < width && uint32(y) < height && region.has(x, y); }
    DEVICE bool any_exists(int x, int y, int columns, int rows = 1) const {
        const int left = greater(x, 0), right = lesser(x + columns, int(width)) - 1;
        return uint32(y) < height && left <= right && region.has_any(left, y, right, lesser(y + rows, int(height)) - 1);
    }
    DEVICE int64 start(Patch patch, int x, int y) const { return patch.image + (y * width + x) * channels; }

    DEVICE void multiply(Product& product, const Bfloat* cells, const Bfloat* weights, int panel) const {
        weights += panel * channels * 9 * PANEL;
        uses_unit ? product.by_unit(cells, weights, panels()) : product.by_loops(cells, weights, panels());
    }

    DEVICE void fetch(Patch patch, Bfloat* target) const {
        for (int y = patch.y - 2; y < patch.y + PATCH_HEIGHT + 2; ++y)
            for (int x = patch.x - 2; x < patch.x + PATCH_WIDTH + 2; ++x, target += PANEL)
                for (int panel = 0; panel < panels(); ++panel)
                    UNROLL for (int c = 0; c < PANEL; c += LANES)
                        store_rounded(target + panel * PLANE + c,
                                      exists(x, y) ? lanes_at(input + start(patch, x, y) + panel * PANEL + c) : Lanes{});
    }

    DEVICE void first_layer(Patch patch, int panel, const Bfloat* cells, Bfloat* between) const {
        Product product;
        for (int at = 0; at < (PATCH_HEIGHT + 2) * PATCH_PITCH; at += RUN) {
            const int x = patch.x - 1 + at % PATCH_PITCH, y = patch.y - 1 + at / PATCH_PITCH;
            if (any_exists(x, y, RUN)) multiply(product, cells + at * PANEL, first.weights, panel);
            for (int c = 0; c < PANEL; c += LANES) {
                const Lanes bias = lanes_at(first.bias + panel * PANEL + c);
                for (int i = 0; i < RUN; ++i)
                    store_rounded(between + panel * PLANE + (at + i) * PANEL + c,
                                  exists(x + i, y) ? relu(lanes_at(product.sums[i] + c) + bias) : Lanes{});
            }
        }
    }

    DEVICE void second_layer(Patch patch, int panel, const Bfloat* between) const {
        Product product;
        const int end = int(lesser<int64>(width, patch.x + PATCH_WIDTH));
        const float* bias = second.bias + panel * PANEL;
        for (int at = 0; at < PATCH_HEIGHT * PATCH_PITCH; at += RUN) {
            const int x = patch.x + at % PATCH_PITCH, y = patch.y + at / PATCH_PITCH, count = lesser(RUN, end - x);
            if (!any_exists(x, y, count)) continue;
            const int64 step = channels, cell = start(patch, x, y) + panel * PANEL;
            const float* skipping = input + cell;
            float* target = output + cell;
            // Memory is idle during the product.
            for (int i = 0; i < count; ++i) __builtin_prefetch(target + i * step, 0, 2), __builtin_prefetch(target + i * step + 16, 0, 2);
            multiply(product, between + at * PANEL, second.weights, panel);
            for (int i = 0; i < count; ++i)
                UNROLL for (int c = 0; c < PANEL; c += LANES)
                    lanes_at(target + i * step + c) = relu(lanes_at(product.sums[i] + c) + lanes_at(bias + c) + lanes_at(skipping + i * step + c));
        }
    }

    DEVICE void operator()(int, int, int worker) const {
        const int64 across = (width + PATCH_WIDTH - 1) / PATCH_WIDTH, down = (height + PATCH_HEIGHT - 1) / PATCH_HEIGHT;
        const int64 total = batch * down * across;
        Bfloat *cells = scratch + 2 * worker * PATCH_CELLS * channels, *between = cells + PATCH_CELLS * channels;
        if (uses_unit) Product::claim_unit();
        for (int64 index = worker; index < total; index += workers) {
            const int64 row = index / across;
            const Patch patch{int(index % across) * PATCH_WIDTH, int(row % down) * PATCH_HEIGHT, row / down * height * width * channels};
            if (!any_exists(patch.x, patch.y, PATCH_WIDTH, PATCH_HEIGHT)) continue;
            fetch(patch, cells);
            for (int panel = 0; panel < panels(); ++panel) first_layer(patch, panel, cells, between);
            for (int panel = 0; panel < panels(); ++panel) second_layer(patch, panel, between);
        }
        if (uses_unit) Product::release_unit();
    }
};
CPU_KERNEL(amx_pair_float32, AmxPair)
