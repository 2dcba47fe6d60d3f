// Projection to time t and refinement of the paths (plain.py). The time lies in memory, so one graph serves every t.
#pragma once

#include "common/region.h"
#include "motion/update.h"

static_assert(BLEND_INPUTS == 4 && PATH_INPUTS == 12 && REFINEMENT_CHANNELS == 14, "layout.py has changed");

struct Paths {
    float* velocities;  // four for each cell
    float* mask_logit;
    Size size;

    DEVICE Paths item(int z) const { return {velocities + 4 * size.before(z), mask_logit + size.before(z), size}; }
    DEVICE Float4 at(int x, int y) const { return load4(velocities + 4 * int64(size.clamped(x, y))); }
    DEVICE float mask_logit_at(int x, int y) const { return mask_logit[size.clamped(x, y)]; }
    DEVICE void write(int x, int y, Float4 its_velocities, float its_mask_logit) const {
        store(velocities + 4 * int64(size.at(x, y)), its_velocities);
        mask_logit[size.at(x, y)] = its_mask_logit;
    }
};

DEVICE Float4 flows(Float4 velocities, float t) { return velocities * Float4{-t, -t, 1 - t, 1 - t}; }

DEVICE float second_frame_share(float mask_logit, float t) {
    const float weight = t * exponential(clamp(mask_logit, -15.0f, 15.0f));
    return weight / (1 - t + weight);
}

// Which of its coarse cell's four predictions belongs to the finer cell (x, y), counted over the whole grid.
DEVICE int64 finer_cell(Size finer, int x, int y) { return 4 * ((y / 2) * (finer.width / 2) + x / 2) + 2 * (y % 2) + x % 2; }

// The first N of that cell's channels.
template <int N, class T>
DEVICE void load_finer_prediction(float (&values)[N], const T* prediction, const float* bias, Size finer, int x, int y, int channels = N) {
    const T* own = prediction + channels * finer_cell(finer, x, y);
    if (N > VECTOR) prefetch(own + 32 * channels), prefetch(own + 32 * channels + N - 1);  // A CPU does not foresee such long strides.
    load_prediction(values, own, bias + channels * (2 * (y % 2) + x % 2));
}

template <int SPACING> DEVICE void blend_inputs(float* inputs, Paths paths, int x, int y, float t) {
    const Float4 flow = flows(paths.at(x, y), t) * (1.0f / SPACING);
    inputs[0] = paths.mask_logit[paths.size.at(x, y)] / 2;
    inputs[1] = 2 * t - 1;
    inputs[2] = paths.size.outside(x + flow[0], y + flow[1]);
    inputs[3] = paths.size.outside(x + flow[2], y + flow[3]);
}

template <int SPACING> DEVICE void path_inputs(float* inputs, Paths paths, int x, int y, float t) {
    blend_inputs<SPACING>(inputs, paths, x, y, t);
    const Float4 own = paths.at(x, y);
    const Float4 dx = paths.at(x + 1, y) - paths.at(x - 1, y), dy = paths.at(x, y + 1) - paths.at(x, y - 1);
    const Float4 slopes = squash(Float4{dx[0] + dx[2], dx[1] + dx[3], dy[0] + dy[2], dy[1] + dy[3]} * 0.5f);
    const float across = as_shown((own[0] + own[2]) / 2, 1), down = as_shown((own[1] + own[3]) / 2, 1);
    const Float4 speeds = squash(Float4{across, down, own[0] - own[2], own[1] - own[3]});
    UNROLL for (int i = 0; i < 2; ++i) inputs[4 + i] = speeds[i] / 4, inputs[10 + i] = speeds[2 + i] / 2;
    UNROLL for (int i = 0; i < 4; ++i) inputs[6 + i] = slopes[i] / 2;
}

// The sums are fixed-point integers, whose order does not matter, so a GPU gives the same bits on every run.
constexpr float FIXED_POINT = 1 << 28;

template <class T> struct ProjectFlow {
    const float* state;
    const float* time;
    Size size;
    int64 depth_power;
    int64* sums;  // (2, rows, columns, 3): weighted flow and weight

    DEVICE void operator()(int x, int y, int direction) const {
        const Float4 own = load4(state + 8 * (direction * size.cells() + size.at(x, y)));
        const float reach = 2 * greater(direction ? 1 - *time : *time, 1e-3f);
        const float log_weight = 3 - 6 * inverse(1 + exponential(2 * clamp(own[2], -20.0f, 20.0f)));
        const float weight = exponential(float(depth_power) * log_weight) * FIXED_POINT;
        // A cell travels as four quarters, each to the cell that it lands in. Those that land together are added at once.
        int targets[4];
        UNROLL for (int i = 0; i < 4; ++i) {
            const float across = float(2 * x + i % 2) + (reach * own[0] - 0.5f);
            const float down = float(2 * y + i / 2) + (reach * own[1] - 0.5f);
            const bool lands = across >= 0 && across < float(2 * int(size.width) - 1) && down >= 0 && down < float(2 * int(size.height) - 1);
            targets[i] = lands ? size.at((int(across) + 1) / 2, (int(down) + 1) / 2) : -1;
        }
        UNROLL for (int i = 0; i < 4; ++i) {
            int count = 0;
            bool is_first = targets[i] >= 0;
            UNROLL for (int j = 0; j < 4; ++j) count += targets[j] == targets[i], is_first &= j >= i || targets[j] != targets[i];
            if (!is_first) continue;
            int64* target = sums + 3 * (direction * size.cells() + targets[i]);
            accumulate(target, count * int64(weight * own[0]));
            accumulate(target + 1, count * int64(weight * own[1]));
            accumulate(target + 2, count * int64(weight));
        }
    }
};
FUSED_KERNEL(project_flow, ProjectFlow)

template <class T> struct ResolvePaths {
    const int64* sums;
    const float* state;
    Paths paths;

    DEVICE void operator()(int x, int y, int) const {
        const int cell = paths.size.at(x, y), other = cell + paths.size.cells();
        const int64 *forward = sums + 3 * cell, *backward = sums + 3 * other;
        float velocities[4];
        UNROLL for (int axis = 0; axis < 2; ++axis) {
            float from_first = 4 * (state[8 * cell + axis] - state[8 * other + axis]);
            if (forward[2]) from_first = 8 * float(forward[axis]) / float(forward[2]);
            const float from_second = backward[2] ? -8 * float(backward[axis]) / float(backward[2]) : from_first;
            velocities[axis] = forward[2] ? from_first : from_second;
            velocities[2 + axis] = from_second;
        }
        paths.write(x, y, Float4{velocities[0], velocities[1], velocities[2], velocities[3]}, 0);
    }
};
FUSED_KERNEL(resolve_paths, ResolvePaths)

// z counts, for each frame, the chunks of features and then its motion state. The last z describes the paths.
template <class T> struct EighthInput {
    const T *first, *second;
    const float* state;
    const int64* sums;
    const float* time;
    Paths straight, bent;
    BlockInput<T> input;
    T* warped;

    DEVICE void operator()(int x, int y, int z) const {
        const Size size = bent.size;
        const int side = z / (CHUNKS + 1), chunk = z % (CHUNKS + 1), cell = size.at(x, y);
        if (side == 2) {
            float inputs[EIGHTH_INPUTS - STATE_AT - 2 * STATE_CHANNELS] = {};
            path_inputs<8>(inputs, straight, x, y, *time);
            UNROLL for (int i = 0; i < HOLE_INPUTS; ++i) inputs[PATH_INPUTS + i] = sums[3 * (i * size.cells() + cell) + 2] == 0;
            input.write(cell, STATE_AT + 2 * STATE_CHANNELS, inputs);
            return;
        }
        // The velocity as this frame's own flow would have it, and the way back along it to this frame.
        const Float4 both = bent.at(x, y);
        const float u = side ? -both[2] : both[0], v = side ? -both[3] : both[1];
        const float reach = (side ? 1 - *time : *time) * (-1.0f / 8);
        const Bilinear landing(size, x + reach * u, y + reach * v);
        if (chunk < CHUNKS) {
            const int plane = 8 * chunk * size.cells();
            const float kept = 1 - size.outside(x + reach * u, y + reach * v);
            const Float8 features = landing.eight((side ? second : first) + plane) * kept;
            input.write(cell, side * FEATURES + 8 * chunk, features);
            store(warped + side * FEATURES * size.cells() + plane + 8 * cell, features);
            return;
        }
        Float8 found = landing.eight(state + 8 * side * size.cells());
        const Float4 expected = straight.at(x, y);
        found[0] = squash(8 * found[0] - (side ? -expected[2] : expected[0])) / 2;
        found[1] = squash(8 * found[1] - (side ? -expected[3] : expected[1])) / 2;
        input.write(cell, STATE_AT + 8 * side, found);
    }
};
FUSED_KERNEL(eighth_input, EighthInput)

// A finer cell's path, as in `refine`: a mix of the nine coarse paths around it, and a correction.
struct Refinement {
    float weights[9], mask_logit;
    Float4 correction;

    DEVICE Refinement(const float (&predicted)[16], float step) : mask_logit(predicted[13]) {
        float largest = predicted[0], total = 0;
        UNROLL for (int i = 1; i < 9; ++i) largest = greater(largest, predicted[i]);
#ifdef __CUDACC_RTC__
        UNROLL for (int i = 0; i < 9; ++i) total += weights[i] = exponential(predicted[i] - largest);
#else
        float powers[16];  // Whole vectors cost less than nine single values.
        EACH_LANE for (int i = 0; i < 16; ++i) powers[i] = exponential(predicted[i] - largest);
        UNROLL for (int i = 0; i < 9; ++i) total += weights[i] = powers[i];
#endif
        UNROLL for (int i = 0; i < 9; ++i) weights[i] *= inverse(total);
        const Float4 shared = {predicted[9], predicted[10], predicted[9], predicted[10]};
        const Float4 apart = {predicted[11], predicted[12], -predicted[11], -predicted[12]};
        correction = (shared + apart * 0.5f) * step;
    }

    template <class AnyPaths> DEVICE void apply(AnyPaths coarse, AnyPaths fine, int x, int y) const {
        Float4 velocities = {};
        float mixed_mask_logit = 0;
        UNROLL for (int i = 0; i < 9; ++i) {
            const int column = x / 2 + i % 3 - 1, row = y / 2 + i / 3 - 1;
            velocities = velocities + coarse.at(column, row) * weights[i];
            mixed_mask_logit += coarse.mask_logit_at(column, row) * weights[i];
        }
        fine.write(x, y, velocities + correction, mixed_mask_logit + mask_logit);
    }
};

template <class T> struct RefinePaths {
    Paths coarse;
    const T* prediction;
    const float* bias;
    int64 channels;  // for each finer cell
    double step;
    Paths fine;
    Paths straight_coarse, straight_fine;  // null unless the first two are bent
    Region region;  // where there is a prediction

    DEVICE void operator()(int x, int y, int) const {
        if (!region.has(x / 2, y / 2)) {
            const Bilinear at = upsampling<2>(coarse.size, x, y);
            return fine.write(x, y, at.four(coarse.velocities), at.one(coarse.mask_logit));
        }
        float values[16];
        load_finer_prediction(values, prediction, bias, fine.size, x, y, int(channels));
        const Refinement refinement(values, float(step));
        refinement.apply(coarse, fine, x, y);
        if (straight_fine.velocities) refinement.apply(straight_coarse, straight_fine, x, y);
    }
};
FUSED_KERNEL(refine_paths, RefinePaths)

// What follows the quads in the input at a quarter of the size.
template <class T> struct QuarterPathInputs {
    const T* prediction;
    const float* bias;
    const float* time;
    Paths paths;
    BlockInput<T> input;

    DEVICE void operator()(int x, int y, int) const {
        float values[EIGHTH_OUTPUTS], inputs[QUARTER_INPUTS - 4 * QUAD_INPUTS] = {};
        load_finer_prediction(values, prediction, bias, paths.size, x, y);
        for (int i = 0; i < EIGHTH_HIDDEN; ++i) inputs[i] = values[REFINEMENT_CHANNELS + i];
        path_inputs<4>(inputs + EIGHTH_HIDDEN, paths, x, y, *time);
        input.write(paths.size.at(x, y), 4 * QUAD_INPUTS, inputs);
    }
};
FUSED_KERNEL(quarter_path_inputs, QuarterPathInputs)
