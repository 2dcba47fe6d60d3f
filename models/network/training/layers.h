// The layers of a training step that run in the convolutions' type (layers.py). Nothing here scatters.
#pragma once

#include "paths/paths.h"

// The gradient before a ReLU, from one or two gradients after it. Each lane keeps to the same eight channels, so its
// sum is a part of the bias's gradient.
template <class T> struct ReluGradient {
    const T *gradient, *more, *activation;
    T* result;
    float* sums;
    int64 vectors, lanes;

    DEVICE void operator()(int x, int y, int) const {
        const int64 lane = int64(y) * LANES_IN_A_ROW + x;
        if (lane >= lanes) return;
        Float8 total = {};
        for (int64 at = 8 * lane; at < 8 * vectors; at += 8 * lanes) {
            const Float8 after = load8(activation + at);
            Float8 g = load8(gradient + at);
            if (more) g = g + load8(more + at);
            UNROLL for (int i = 0; i < 8; ++i) g[i] = after[i] > 0 ? g[i] : 0.0f;
            store(result + at, g);
            total = total + g;
        }
        store(sums + 8 * lane, total);
    }
};
FUSED_KERNEL(relu_gradient, ReluGradient)

// A batch of paths as five planes each.
struct PlanarPaths {
    float* values;
    Size size;

    DEVICE PlanarPaths item(int z) const { return {values + size.before(5 * z), size}; }
    DEVICE float& value(int x, int y, int channel) const { return values[size.before(channel) + size.clamped(x, y)]; }
    DEVICE Float4 at(int x, int y) const { return Float4{value(x, y, 0), value(x, y, 1), value(x, y, 2), value(x, y, 3)}; }
    DEVICE float mask_logit_at(int x, int y) const { return value(x, y, 4); }
    DEVICE void write(int x, int y, Float4 velocities, float mask_logit) const {
        UNROLL for (int c = 0; c < 4; ++c) value(x, y, c) = velocities[c];
        value(x, y, 4) = mask_logit;
    }
};

// The arguments of `refine` in paths/plain.py. The prediction is channels-last.
template <class T> struct Refining {
    PlanarPaths coarse;
    const T* prediction;
    int64 channels;  // for each finer cell
    double step;

    DEVICE Size finer() const { return {2 * coarse.size.width, 2 * coarse.size.height}; }
    DEVICE int64 start(int x, int y, int z) const { return channels * (finer().before(z) + finer_cell(finer(), x, y)); }
    DEVICE int64 hidden_start(int x, int y, int z) const { return (channels - REFINEMENT_CHANNELS) * (finer().before(z) + finer().at(x, y)); }
    DEVICE float neighbour(int x, int y, int z, int i, int channel) const {
        return coarse.item(z).value(x / 2 + i % 3 - 1, y / 2 + i / 3 - 1, channel);
    }

    DEVICE Refinement load(int x, int y, int z) const {
        const Float8 low = load8(prediction + start(x, y, z)), high = load8(prediction + start(x, y, z) + 8);
        float values[16];
        UNROLL for (int i = 0; i < 8; ++i) values[i] = low[i], values[8 + i] = high[i];
        return Refinement(values, float(step));
    }
};

template <class T> struct RefineBatch {
    Refining<T> from;
    PlanarPaths fine;
    T* hidden;  // channels-last

    DEVICE void operator()(int x, int y, int z) const {
        from.load(x, y, z).apply(from.coarse.item(z), fine.item(z), x, y);
        const T* source = from.prediction + from.start(x, y, z) + REFINEMENT_CHANNELS;
        T* target = hidden + from.hidden_start(x, y, z);
        for (int i = 0; i < int(from.channels) - REFINEMENT_CHANNELS; ++i) target[i] = source[i];
    }
};
FUSED_KERNEL(refine_batch, RefineBatch)

template <class T> struct PredictionGradient {
    Refining<T> from;
    PlanarPaths of_fine;
    const T* of_hidden;
    T* of_prediction;
    float* weights;  // nine planes at the finer size, for CoarseGradient

    DEVICE void operator()(int x, int y, int z) const {
        const Refinement forward = from.load(x, y, z);
        float g[5], result[16], mean = 0;
        UNROLL for (int c = 0; c < 5; ++c) g[c] = of_fine.item(z).value(x, y, c);
        UNROLL for (int i = 0; i < 9; ++i) {
            result[i] = 0;
            UNROLL for (int c = 0; c < 5; ++c) result[i] += g[c] * from.neighbour(x, y, z, i, c);
            mean += forward.weights[i] * result[i];
            weights[of_fine.size.before(9 * z + i) + of_fine.size.at(x, y)] = forward.weights[i];
        }
        UNROLL for (int i = 0; i < 9; ++i) result[i] = forward.weights[i] * (result[i] - mean);
        UNROLL for (int axis = 0; axis < 2; ++axis) {
            result[9 + axis] = float(from.step) * (g[axis] + g[2 + axis]);
            result[11 + axis] = float(from.step) * (g[axis] - g[2 + axis]) / 2;
        }
        const T* hidden = of_hidden + from.hidden_start(x, y, z);
        T* target = of_prediction + from.start(x, y, z);
        result[13] = g[4], result[14] = hidden[0], result[15] = hidden[1];
        store_channels(target, result);
        for (int first = 16; first < int(from.channels); first += 8) {
            Float8 rest;
            UNROLL for (int i = 0; i < 8; ++i) rest[i] = hidden[first + i - REFINEMENT_CHANNELS];
            store(target + first, rest);
        }
    }
};
FUSED_KERNEL(prediction_gradient, PredictionGradient)

// Each coarse cell collects from the finer cells of its neighbours. At a border it is its own neighbour.
template <class T> struct CoarseGradient {
    PlanarPaths of_fine;
    const float* weights;
    PlanarPaths of_coarse;

    DEVICE void operator()(int x, int y, int z) const {
        float sums[5] = {};
        UNROLL for (int i = 0; i < 9; ++i) {
            const int right = i % 3 - 1, down = i / 3 - 1;
            const int column = clamp(x + right, 0, int(of_coarse.size.width) - 1);
            const int row = clamp(y + down, 0, int(of_coarse.size.height) - 1);
            const int seen_as = 3 * (1 + (row == y ? down : -down)) + 1 + (column == x ? right : -right);
            UNROLL for (int j = 0; j < 4; ++j) {
                const int fine_x = 2 * column + j % 2, fine_y = 2 * row + j / 2;
                const float weight = weights[of_fine.size.before(9 * z + seen_as) + of_fine.size.at(fine_x, fine_y)];
                UNROLL for (int c = 0; c < 5; ++c) sums[c] += weight * of_fine.item(z).value(fine_x, fine_y, c);
            }
        }
        UNROLL for (int c = 0; c < 5; ++c) of_coarse.item(z).value(x, y, c) = sums[c];
    }
};
FUSED_KERNEL(coarse_gradient, CoarseGradient)
