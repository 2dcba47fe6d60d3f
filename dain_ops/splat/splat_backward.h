// The backward pass of splat_tiles.cu.
#pragma once

#include "splat/splat_blend.h"

enum Wanted { OWN_IMAGE = 1, OTHER_IMAGE = 2, FLOW = 4 };

// What the two backward steps write. Any gradient may be null, and `pulls` is if both images' are.
struct Gradients {
    float *image1, *image2, *flow12, *flow21;
    float* pulls;  // Half the gradient of each of a source's absolute differences.

    DEVICE float* image(int side) const { return side ? image2 : image1; }
    DEVICE float* flow(int side) const { return side ? flow21 : flow12; }
    DEVICE int wanted(int side) const {
        return (image(side) ? OWN_IMAGE : 0) | (image(1 - side) ? OTHER_IMAGE : 0) | (flow(side) ? FLOW : 0);
    }
};

// All that a source can work out for itself. It is then binned where its match lands.
template <class T> struct SourceBackward {
    Gradients grads;
    const T* grad;
    const float* roots;
    Saved saved;
    Blending blending;
    Bins bins;
    Directions<T> both;

    struct Source {
        float colours[CHANNELS], root;
        Pair slopes;
    };
    struct Found {
        float grad_colours[CHANNELS], grad_flow[2], pull;
    };
    struct Constants {
        float time, curvature, gain;
    };

    DEVICE void operator()() const {
        __shared__ Window<SUM_PLANES>::Shared shared;
        const int side = held(blockIdx.x % 2), item = blockIdx.z, list = both.list(side, item);
        const int wanted = held(grads.wanted(side));
        if (!wanted) return;
        const Shape shape = both.shape();
        const TilePixels pixels(held(blockIdx.x / 2), shape);
        float flows[THREAD_ROWS][2];
        FOR_THREAD_ROWS(row) both.flow(side, item)(pixels.run(row).pixel(shape), flows[row]);
        const Footprint<float> footprint = both.footprint(side);
        const float time = float(footprint.time), gain = both.match(side).gain();
        const Constants constants{held(time), held(footprint.curvature()), held(gain)};

        // The sums' gradients are worked out on their way into the window, and never go through memory.
        const auto grad_planes = both.template of_item<CHANNELS>(grad, item);
        const auto grad_sums = [&](int pixel, float* values) {
            float grads[CHANNELS];
            grad_planes(pixel, grads);
            Mix(blending, both, side, item, pixel).differentiate(grads, values);
        };
        const auto splat_of = [&](int row) { return both.land(pixels.run(row), flows[row], constants.time); };
        const Window<SUM_PLANES> window(shared, shape, splat_of);
        window.template fill<2>(grad_sums);

        const auto image = both.image(side, item).held_for_warp();
        const auto grad_image = both.template of_item<CHANNELS>(grads.image(side), item).held_for_warp();
        const auto grad_flow = both.template of_item<2>(grads.flow(side), item).held_for_warp();
        const uint32 list_start = held(list * shape.plane());
        const auto load = [&](uint32 pixel) {
            Source source{{}, *advance(roots, list_start + pixel), *advance(saved.slopes, list_start + pixel)};
            image(pixel, source.colours);
            return source;
        };
        Run run{pixels.x(), pixels.y(0), item, 1};
        const int rows = run.x < pixels.width ? lesser(THREAD_ROWS, pixels.height - run.y) : 0;
        Source next = load(pixels.run(0).pixel(shape));
        __syncthreads();

#pragma unroll 1
        for (int row = 0; row < THREAD_ROWS; ++row, ++run.y) {
            if (row >= rows) return;
            const uint32 pixel = run.pixel(shape);
            const Source source = next;
            if (row + 1 < rows) next = load(pixel + pixels.width);
            const Landing<float> landing = both.land(run, flows[0], 1);
            const Landing<float> splat = both.land(run, flows[0], constants.time);
            move_up(flows);
            const bool is_binned = landing.valid[0] && wanted & OTHER_IMAGE;
            const Cell cell{landing.x0[0], landing.y0[0]};
            const int rank = is_binned ? bins.take_rank(list, cell) : 0;

            const auto read = [&](auto use) { window.read(splat, grad_sums, use); };
            const Found found = differentiate(constants, source, landing.valid[0], splat, read);
            if (wanted & OWN_IMAGE) grad_image.store(pixel, found.grad_colours);
            if (wanted & (OWN_IMAGE | OTHER_IMAGE)) *advance(grads.pulls, list_start + pixel) = found.pull;
            if (wanted & FLOW) grad_flow.store(pixel, found.grad_flow);
            if (is_binned) bins.insert(list, cell, rank, run);
        }
    }

    // read(use) gives the gradients of the sums under the footprint.
    template <class Read> static DEVICE Found differentiate(Constants constants, const Source& source, bool is_matched,
                                                            const Landing<float>& splat, Read read) {
        const float confidence = source.root * source.root;
        Found found = {};
        float grad_confidence = 0;
        if (splat.valid[0]) {
            float rows[4] = {}, columns[4] = {};  // Of the gradient of the footprint's roots.
            read([&](int j, int i, const float* grad_sums) {
                const float shape = shape_at(constants.curvature, {splat.alpha[0], splat.beta[0]}, j, i);
                float carried = grad_sums[CHANNELS];
                UNROLL for (int c = 0; c < CHANNELS; ++c) {
                    carried += grad_sums[c] * source.colours[c];
                    found.grad_colours[c] += grad_sums[c] * (shape * shape);
                }
                grad_confidence += carried * (shape * shape);
                const float grad_weight = carried * confidence + grad_sums[CHANNELS + 1];
                rows[j] += grad_weight * shape, columns[i] += grad_weight * shape;
            });
            UNROLL for (int i = 0; i < 4; ++i) {
                found.grad_flow[0] += columns[i] * (float(i - 1) - splat.alpha[0]);
                found.grad_flow[1] += rows[i] * (float(i - 1) - splat.beta[0]);
            }
            UNROLL for (float& part : found.grad_flow) part *= 4 * constants.curvature * constants.time;
        }
        found.pull = is_matched ? -constants.gain * source.root * grad_confidence : 0;
        found.grad_flow[0] -= found.pull * source.slopes.x, found.grad_flow[1] -= found.pull * source.slopes.y;
        UNROLL for (float& colour : found.grad_colours) colour *= confidence;
        return found;
    }
};
BLOCK_KERNEL(splat_source_backward, SourceBackward, TILE_THREADS, 5)

// Adds the confidences' part to an image's gradient: from its own pixels' windows, and from those that land on it.
template <class T> struct ImageBackward {
    Gradients grads;
    Saved saved;
    Bins bins;
    Directions<T> both;

    struct Rule : PlainRule {
        static constexpr int PLANES = CHANNELS;
        static constexpr bool ADDS = true, UPWARDS = true;
        const ImageBackward& step;
        int side, item;

        struct Pulls {
            float pull;
            Signs signs;
        };
        struct Source {
            Pulls pulls;
            float flow[2];
        };

        DEVICE int list() const { return step.both.list(1 - side, item); }
        DEVICE bool is_wanted() const { return step.grads.image(side); }
        DEVICE auto sums() const { return step.both.template of_item<PLANES>(step.grads.image(side), item); }
        DEVICE Pulls pulls(int side, int pixel) const {
            const Directions<T>& both = step.both;
            return {both.planes(step.grads.pulls, side, item)[pixel], both.planes(step.saved.signs, side, item)[pixel]};
        }
        DEVICE Pulls load_own(int pixel) const { return pulls(side, pixel); }
        DEVICE Source load(int pixel) const {
            Source source{pulls(1 - side, pixel)};
            step.both.flow(1 - side, item)(pixel, source.flow);
            return source;
        }
        DEVICE Cell cell(const Source& source, Cell place) const { return step.both.cell(place, source.flow, 1); }

        DEVICE void add_own(const Pulls& own, float (*patch)[4][PLANES]) const {
            UNROLL for (int c = 0; c < PLANES; ++c)
                UNROLL for (int tap = 0; tap < 9; ++tap)
                    patch[tap / 3][tap % 3][c] += own.pull * own.signs.twice(Signs::place(c, tap / 3, tap % 3));
        }
        DEVICE void add(const Source& source, Cell place, Cell cell, float (*patch)[4][PLANES]) const {
            const Pair fractions = fractions_in(cell, place, source.flow, 1);
            const auto [pull, signs] = source.pulls;
            const float rows[2] = {pull * (1 - fractions.y), pull * fractions.y};
            const float columns[2] = {1 - fractions.x, fractions.x};
            UNROLL for (int c = 0; c < PLANES; ++c)
                UNROLL for (int tap = 0; tap < 9; ++tap) {
                    const float twice = signs.twice(Signs::place(c, tap / 3, tap % 3));
                    UNROLL for (int j = 0; j < 2; ++j)
                        UNROLL for (int i = 0; i < 2; ++i)
                            patch[tap / 3 + j][tap % 3 + i][c] -= rows[j] * columns[i] * twice;
                }
        }
    };

    DEVICE void gather() const {
        gather_bins(bins, 2, [&](int item, int side) { return Rule{{}, *this, side, item}; });
    }
    DEVICE void scatter() const {
        const int batch = int(both.batch);
        scatter_leftovers(bins, 1, [&](int list, int) { return Rule{{}, *this, 1 - list / batch, list % batch}; });
    }
};
BINNED_KERNELS(splat_image_backward, ImageBackward, 5)
