// The forward pass of splat_tiles.cu, up to each direction's sums.
#pragma once

#include "splat/splat_sides.h"

// One difference between a pixel's window and its match, and the slopes of the other image there.
struct Difference {
    int place;
    float value, upper_slope_x, lower_slope_x, slope_y;
};

// The tile's own pixels, with a margin of one, in shared memory. A barrier must lie between `store` and the reads.
struct OwnWindow {
    static constexpr int COLUMNS = WARP + 2, MARGIN_CELLS = 2 * (COLUMNS + TILE_ROWS);
    static_assert(MARGIN_CELLS <= TILE_THREADS, "a thread loads one cell of the margin");
    typedef Quad<float> Shared[TILE_ROWS + 2][COLUMNS];

    Shared& shared;
    Cell margin;
    float fetched[THREAD_ROWS + 1][4] = {};

    template <class Source>
    DEVICE OwnWindow(Shared& shared, const Source& image, const TilePixels& pixels, const Shape& shape)
        : shared(shared) {
        FOR_THREAD_ROWS(row) image(pixels.run(row).pixel(shape), fetched[row]);
        const int far = tile_thread() % 2, along = lesser(tile_thread(), MARGIN_CELLS - 1) / 2;
        margin = along < COLUMNS ? Cell{along, far * (TILE_ROWS + 1)} : Cell{far * (WARP + 1), along - COLUMNS + 1};
        const int x = clamp(pixels.left + margin.x - 1, 0, pixels.width - 1);
        image(clamp(pixels.top + margin.y - 1, 0, pixels.height - 1) * pixels.width + x, fetched[THREAD_ROWS]);
    }

    DEVICE void store() const {
        FOR_THREAD_ROWS(row) store_quad(at(row + 1, 1).lanes, fetched[row]);
        if (tile_thread() < MARGIN_CELLS) store_quad(shared[margin.y][margin.x].lanes, fetched[THREAD_ROWS]);
    }

    // Counted from above and to the left of the thread's first pixel.
    DEVICE Quad<float>& at(int down, int right) const {
        return shared[threadIdx.y * THREAD_ROWS + down][threadIdx.x + right];
    }
};

// Calls `use` with each Difference between three rows of colours and their match, in order of place.
template <class Source, class Use>
DEVICE void compare(const Quad<float> (*colours)[3], const Window<CHANNELS>& window, const Landing<float>& landing,
                    const Source& other, Use use) {
    const float alpha = landing.alpha[0], beta = landing.beta[0];
    float before[CHANNELS], upper[3][CHANNELS], upper_slopes[3][CHANNELS];
    window.read(landing, other, [&](int j, int i, const float* values) {
        const int m = j - 1, n = i - 1;
        UNROLL for (int c = 0; c < CHANNELS; ++c) {
            if (i > 0) {
                const float slope = values[c] - before[c], lower = before[c] + alpha * slope;
                if (j > 0) {
                    const float slope_y = lower - upper[n][c];
                    const float value = colours[m][n].lanes[c] - (upper[n][c] + beta * slope_y);
                    use(Difference{Signs::place(c, m, n), value, upper_slopes[n][c], slope, slope_y});
                }
                upper[n][c] = lower, upper_slopes[n][c] = slope;
            }
            before[c] = values[c];
        }
    });
}

// Finds the roots and the saved. If there are bins, it bins each source where it is splatted.
template <class T> struct Confidence {
    float* roots;
    Saved saved;
    Bins bins;
    Directions<T> both;

    DEVICE void operator()() const {
        __shared__ Window<CHANNELS>::Shared shared_other;
        __shared__ OwnWindow::Shared shared_own;
        const int side = blockIdx.x % 2, item = blockIdx.z;
        const Shape shape = both.shape();
        const TilePixels pixels(blockIdx.x / 2, shape);
        const auto other = both.image(1 - side, item);
        float flows[THREAD_ROWS][2];
        FOR_THREAD_ROWS(row) both.flow(side, item)(pixels.run(row).pixel(shape), flows[row]);
        const OwnWindow own(shared_own, both.image(side, item), pixels, shape);
        pixels.expect(both.image(side, item)), pixels.expect(both.flow(side, item));
        if (bins.counts) pixels.expect(both.planes(bins.counts, side, item));
        own.store();
        const auto landing_of = [&](int row) { return both.land(pixels.run(row), flows[row], 1); };
        const Window<CHANNELS> window(shared_other, shape, landing_of);
        window.template fill<4>(other);
        __syncthreads();

        const Footprint<float> footprint = both.footprint(side);
        const float half_gain = held(both.match(side).gain() / 2), time = held(float(footprint.time));
        const int list = both.list(side, item);
        Quad<float> colours[3][3] = {};
        UNROLL for (int cell = 0; cell < 6; ++cell) colours[1 + cell / 3][cell % 3] = own.at(cell / 3, cell % 3);
#pragma unroll 2
        for (int row = 0; row < THREAD_ROWS; ++row) {
            if (!pixels.exists(row)) return;
            const Run run{pixels.x(), pixels.y(row), item, 1};
            const Landing<float> landing = both.land(run, flows[0], 1), splat = both.land(run, flows[0], time);
            move_up(flows);
            const bool is_splatted = bins.counts && splat.valid[0];
            const Cell cell{splat.x0[0], splat.y0[0]};
            const int rank = is_splatted ? bins.take_rank(list, cell) : 0;
            move_up(colours);
            UNROLL for (int n = 0; n < 3; ++n) colours[2][n] = own.at(row + 2, n);

            float root = OUTSIDE_ROOT;
            Signs signs = {};
            Pair slopes = {};
            if (landing.valid[0]) {
                float twice_error = 0, upper_x = 0, lower_x = 0, along_y = 0;
                compare(colours, window, landing, other, [&](Difference found) {
                    const float twice = twice_sign(found.value);
                    twice_error += twice * found.value, along_y += twice * found.slope_y;
                    upper_x += twice * found.upper_slope_x, lower_x += twice * found.lower_slope_x;
                    signs.push(found.place, twice);
                });
                root = greater(1 - half_gain * twice_error, footprint.lowest());
                // In the last column x1 = x0, so the two windows that are mixed coincide. Likewise in the last row.
                if (landing.x0[0] < landing.width - 1) slopes.x = upper_x + landing.beta[0] * (lower_x - upper_x);
                if (landing.y0[0] < landing.height - 1) slopes.y = along_y;
            }
            const uint32 at = list * shape.plane() + run.pixel(shape);
            *advance(roots, at) = root;
            store_for_later(advance(saved.signs, at), signs), store_for_later(advance(saved.slopes, at), slopes);
            if (is_splatted) bins.insert(list, cell, rank, run);
        }
    }
};
BLOCK_KERNEL(splat_confidence, Confidence, TILE_THREADS, 5)

template <class T> struct Splat {
    float* sums;
    const float* roots;
    Bins bins;
    Directions<T> both;

    struct Rule : PlainRule {
        static constexpr int PLANES = SUM_PLANES;
        static constexpr bool UPWARDS = true;
        static constexpr int ROWS_AHEAD = 2, UNROLLED_ROWS = 2;
        const Splat& splat;
        int side, item;

        struct Source {
            float flow[2], colours[CHANNELS], root, one;
        };

        DEVICE int list() const { return splat.both.list(side, item); }
        DEVICE auto sums() const { return splat.both.template planes<PLANES>(splat.sums, side, item); }
        DEVICE Expected expected(int index) const {
            if (index < CHANNELS) return {splat.both.image(side, item), index, true};
            if (index < CHANNELS + 2) return {splat.both.flow(side, item), index - CHANNELS, true};
            return {splat.both.planes(splat.roots, side, item), 0, true};
        }
        DEVICE Source load(int pixel) const {
            Source source;
            splat.both.flow(side, item)(pixel, source.flow), splat.both.image(side, item)(pixel, source.colours);
            source.root = splat.both.planes(splat.roots, side, item)[pixel], source.one = 1;
            return source;
        }
        DEVICE Cell cell(const Source& source, Cell place) const {
            return splat.both.cell(place, source.flow, float(splat.both.footprint(side).time));
        }
        DEVICE void add(const Source& source, Cell place, Cell cell, float (*patch)[4][PLANES]) const {
            const Footprint<float> footprint = splat.both.footprint(side);
            const Pair fractions = fractions_in(cell, place, source.flow, float(footprint.time));
            float payload[PLANES];
            payload[CHANNELS] = source.root * source.root, payload[CHANNELS + 1] = source.one;
            UNROLL for (int c = 0; c < CHANNELS; ++c) payload[c] = source.colours[c] * payload[CHANNELS];
            UNROLL for (int tap = 0; tap < 16; ++tap) {
                const float shape = shape_at(footprint.curvature(), fractions, tap / 4, tap % 4);
                UNROLL for (int p = 0; p < PLANES; ++p) patch[tap / 4][tap % 4][p] += shape * shape * payload[p];
            }
        }
    };

    DEVICE void gather() const {
        gather_bins(bins, 2, [&](int item, int side) { return Rule{{}, *this, side, item}; });
    }
    DEVICE void scatter() const {
        const int batch = int(both.batch);
        scatter_leftovers(bins, 1, [&](int list, int) { return Rule{{}, *this, list / batch, list % batch}; });
    }
};
BINNED_KERNELS(splat, Splat, 4)
