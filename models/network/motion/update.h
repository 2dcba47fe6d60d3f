// The motion stage between its convolutions (plain.py). A state is (2, rows, columns, 8) floats, one per direction.
#pragma once

#include "dominant/shifts.h"
#include "motion/encoder.h"

// The kernels spell these out, one vector at a time.
static_assert(STATE_CHANNELS == 8 && MATCH_ROWS == 7 && STATE_INPUTS == 15, "layout.py has changed");

// Adds a level's correction to its state, and writes the result at the same size or at twice the size.
template <class T> struct AdvanceState {
    const float* state;
    const T* prediction;
    const float* bias;
    Size size;
    int64 doubling;
    Shifts shifts;  // null but for the finest level
    float* result;
    Size result_size;

    DEVICE void operator()(int x, int y, int direction) const {
        const Bilinear at = doubling ? upsampling<2>(size, x, y) : Bilinear(size, float(x), float(y));
        const int start = 8 * direction * size.cells();
        const float scale = doubling ? 2.0f : 1.0f;
        const Float8 own = at.eight(state + start);
        Float8 value = own + at.eight(prediction + start) + load8(bias);
        if (shifts.values && size.outside(x + own[0], y + own[1]) >= 1)  // as `with_leaving_shifts`
            UNROLL for (int k = 0; k < SHIFTS; ++k)
                if (own[0] == shifts.flow(k, 0, direction) && own[1] == shifts.flow(k, 1, direction)) value[0] = own[0], value[1] = own[1];
        const int cell = direction * result_size.cells() + result_size.at(x, y);
        store(result + 8 * cell, value * Float8{scale, scale, 1, 1, 1, 1, 1, 1});
    }
};
FUSED_KERNEL(advance_state, AdvanceState)

DEVICE float as_shown(float speed, int unit) { return clamp(speed, -FASTEST_SHOWN / unit, FASTEST_SHOWN / unit); }

// z counts, for each direction, the chunks of features and then what describes the state.
template <class T> struct MotionInput {
    const T *first, *second;
    const float* state;
    Size size;
    BlockInput<T> input;
    T* warped;  // The other frame's features again, in planes, for MatchFeatures.

    DEVICE void operator()(int x, int y, int z) const {
        const int direction = z / (CHUNKS + 1), chunk = z % (CHUNKS + 1), cell = size.at(x, y);
        const float* own_state = state + 8 * direction * size.cells();
        const Float8 own = load8(own_state + 8 * cell);
        const Bilinear landing(size, x + own[0], y + own[1]);
        const float lost = size.outside(x + own[0], y + own[1]);
        const int target = direction * size.cells() + cell;
        if (chunk < CHUNKS) {
            const int plane = 8 * chunk * size.cells();
            const Float8 other = landing.eight((direction ? first : second) + plane) * (1 - lost);
            input.write(target, 8 * chunk, load8((direction ? second : first) + plane + 8 * cell));
            input.write(target, FEATURES + 8 * chunk, other);
            store(warped + direction * FEATURES * size.cells() + plane + 8 * cell, other);
            return;
        }
        const Float4 along_x = load4(own_state + 8 * size.clamped(x + 1, y)) - load4(own_state + 8 * size.clamped(x - 1, y));
        const Float4 along_y = load4(own_state + 8 * size.clamped(x, y + 1)) - load4(own_state + 8 * size.clamped(x, y - 1));
        const Float8 trip = own + landing.eight(state + 8 * (1 - direction) * size.cells());
        const Float4 slopes = squash(Float4{along_x[0], along_x[1], along_y[0], along_y[1]} * 4.0f);
        const Float4 flows = squash(Float4{as_shown(own[0], CELL), as_shown(own[1], CELL), trip[0], trip[1]} * 4.0f);
        const float inputs[16] = {flows[0] / 4, flows[1] / 4, slopes[0], slopes[1], slopes[2], slopes[3], flows[2], flows[3],
                                 lost, own[2], own[3], own[4], own[5], own[6], own[7], 0};
        input.write(target, STATE_AT, inputs);
    }
};
FUSED_KERNEL(motion_input, MotionInput)

// One row of a cell's 7x7 correlation. The second coordinate counts these for each row of cells, so that a CPU fills
// a cell while it is in the cache.
template <class T> struct MatchFeatures {
    const T *own_of_first, *own_of_second, *others;
    Size size;
    BlockInput<T> input;

    DEVICE void operator()(int x, int rows, int item) const {
        const int y = rows / 7, row = y + rows % 7 - 3;
        Float8 matches = {};
        if (row >= 0 && row < int(size.height)) {
            const T* own = (item ? own_of_second : own_of_first) + 8 * size.at(x, y);
            const T* other = others + item * FEATURES * size.cells() + 8 * size.at(0, row);
            Float8 sums[8] = {};
            for (int chunk = 0; chunk < CHUNKS; ++chunk, own += 8 * size.cells(), other += 8 * size.cells()) {
                const Float8 features = load8(own);
                UNROLL for (int i = 0; i < 7; ++i)
                    sums[i] = sums[i] + features * load8(other + 8 * clamp(x + i - 3, 0, int(size.width) - 1));
            }
            matches = sum_each(sums) * (2.0f / FEATURES);
            if (x < 3 || x + 3 >= int(size.width))
                UNROLL for (int i = 0; i < 7; ++i) if (uint32(x + i - 3) >= uint32(size.width)) matches[i] = 0;
        }
        input.write(item * size.cells() + size.at(x, y), MATCHES_AT + 8 * (rows % 7), matches);
    }
};
FUSED_KERNEL(match_features, MatchFeatures)
