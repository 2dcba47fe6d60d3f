// Around the wide search's two blocks (plain.py).
#pragma once

#include "dominant/shifts.h"
#include "search/keys.h"
#include "motion/update.h"

static_assert(FIT_INPUTS == 13, "layout.py has changed");

template <class T> struct RoundKeys {
    const T* prediction;
    const float* bias;
    HalfKey* keys;
    Size size;

    DEVICE void operator()(int x, int y, int) const {
        const int cell = size.at(x, y);
        float values[KEYS], squares = 0;
        load_prediction(values, prediction + int64(cell) * KEYS, bias);
        UNROLL for (int i = 0; i < KEYS; ++i) squares += values[i] * values[i];
        const float scale = KEY_UNIT / greater(sqrtf(squares), 1e-6f);
        UNROLL for (int half = 0; half < 2; ++half) {
            HalfKey key;
            UNROLL for (int i = 0; i < 16; ++i)
                key.levels[i] = (signed char)(rintf(clamp(values[16 * half + i] * scale, -float(KEY_UNIT), float(KEY_UNIT))));
            keys[half * size.cells() + cell] = key;
        }
    }
};
FUSED_KERNEL(round_keys, RoundKeys)

template <class T> struct GateInput {
    KeyPairs keys;
    const float *state, *matches;
    Shifts shifts;
    Grey first, second;
    BlockInput<T> input;

    static DEVICE float log_length(float u, float v) { return logf(1 + sqrtf(u * u + v * v)); }

    DEVICE void operator()(int x, int y, int direction) const {
        const Size size = keys.size;
        const int cell = size.at(x, y), own_start = direction * size.cells(), other_start = size.cells() - own_start;
        const Key key = keys.own(direction).at(cell);
        const Float8 own = load8(state + STATE_CHANNELS * (own_start + cell));
        const float* own_matches = matches + 4 * own_start;
        const Float4 match = load4(own_matches + 4 * cell);
        const int target = size.clamped(x + int(match[0]), y + int(match[1]));
        const Float4 match_back = load4(matches + 4 * (other_start + target));
        const Float8 back = Bilinear(size, x + own[0], y + own[1]).eight(state + STATE_CHANNELS * other_start);
        const Float4 along_x = load4(own_matches + 4 * size.clamped(x + 1, y)) - load4(own_matches + 4 * size.clamped(x - 1, y));
        const Float4 along_y = load4(own_matches + 4 * size.clamped(x, y + 1)) - load4(own_matches + 4 * size.clamped(x, y - 1));
        const float found_fit = key.dot(keys.other(direction).at(target)) * (1.0f / (KEY_UNIT * KEY_UNIT));

        constexpr int SHIFTS_AT = KEYS + STATE_CHANNELS - 2 + FIT_INPUTS;
        float channels[SHIFTS_AT + SHIFT_INPUTS] = {};
        UNROLL for (int i = 0; i < 16; ++i)
            channels[i] = key.low.levels[i] * (4.0f / KEY_UNIT), channels[16 + i] = key.high.levels[i] * (4.0f / KEY_UNIT);
        UNROLL for (int i = 2; i < STATE_CHANNELS; ++i) channels[KEYS + i - 2] = own[i];
        const float inputs[FIT_INPUTS] = {
            found_fit, match[3], 2 * (found_fit - match[3]), match_back[3], match[2],
            log_length(match[0] + match_back[0], match[1] + match_back[1]), log_length(own[0] + back[0], own[1] + back[1]),
            log_length(match[0] - own[0], match[1] - own[1]),
            log_length(along_x[0], 0), log_length(along_x[1], 0), log_length(along_y[0], 0), log_length(along_y[1], 0),
            size.outside(x + own[0], y + own[1])};
        UNROLL for (int i = 0; i < FIT_INPUTS; ++i) channels[KEYS + STATE_CHANNELS - 2 + i] = inputs[i];
        if (shifts.values) {
            shifts.write_inputs(channels + SHIFTS_AT, direction ? second : first, direction ? first : second, x, y, own[0], own[1], direction);
            return input.write(own_start + cell, 0, channels);
        }
        float without_shifts[GATE_INPUTS];
        UNROLL for (int i = 0; i < GATE_INPUTS; ++i) without_shifts[i] = channels[i];
        input.write(own_start + cell, 0, without_shifts);
    }
};
FUSED_KERNEL(gate_input, GateInput)

template <class T> struct ChooseFlow {
    const T* prediction;
    const float* bias;
    const float* matches;
    Shifts shifts;
    const float* state;
    float* chosen;
    float* overlay_velocities;  // null but for the finest level of a network with shifts
    Size size;

    DEVICE void choose_overlay_velocity(int x, int y) const {
        Float8 gates = load8(prediction + VECTOR * size.at(x, y));
        UNROLL for (int i = 0; i < 2 * 9; ++i) {
            const Float8 near = load8(prediction + VECTOR * (size.before(i / 9) + size.clamped(x + i % 3 - 1, y + i / 3 % 3 - 1)));
            UNROLL for (int k = ROLL_GATES_AT; k < ROLL_GATES_AT + SHIFTS; ++k) gates[k] = greater(gates[k], near[k]);
        }
        float best = GATE_THRESHOLD, u = 0, v = 0;
        UNROLL for (int k = 0; k < SHIFTS; ++k)
            if (const float gate = gates[ROLL_GATES_AT + k] + bias[ROLL_GATES_AT + k]; gate > best)
                best = gate, u = CELL * shifts.flow(k, 0, 0), v = CELL * shifts.flow(k, 1, 0);
        if (!(greater(fabsf(u), fabsf(v)) > SLOWEST_ROLL)) u = v = 0;
        overlay_velocities[2 * size.at(x, y)] = u, overlay_velocities[2 * size.at(x, y) + 1] = v;
    }

    DEVICE void operator()(int x, int y, int direction) const {
        const int cell = direction * size.cells() + size.at(x, y);
        if (overlay_velocities && direction == 0) choose_overlay_velocity(x, y);
        const Float8 gates = load8(prediction + VECTOR * cell) + load8(bias);
        Float8 own = load8(state + STATE_CHANNELS * cell);
        if (gates[0] > GATE_THRESHOLD) own[0] = matches[4 * cell], own[1] = matches[4 * cell + 1];
        float best = greater(gates[0], GATE_THRESHOLD);
        UNROLL for (int k = 0; k < SHIFTS; ++k)
            if (const float gate = shifts.values ? gates[1 + k] + shifts.prior(k) : 0; gate > best)
                best = gate, own[0] = shifts.flow(k, 0, direction), own[1] = shifts.flow(k, 1, direction);
        store(chosen + STATE_CHANNELS * cell, own);
    }
};
FUSED_KERNEL(choose_flow, ChooseFlow)
