// The encoder's inputs and outputs (plain.py).
#pragma once

#include "common/frames.h"

// One 4x4 cell of a pyramid level: its input channels, and its 2x2 pixels of the next level.
template <class T> struct EncoderInput {
    const float* picture;
    Size size;
    int64 is_frame;  // Smaller levels already hold visible colours.
    BlockInput<T> input;
    Size cells;
    float *smaller, *grey;

    DEVICE void operator()(int x, int y, int) const {
        Float4 colours[16], mean = {};
        UNROLL for (int i = 0; i < 16; ++i) {
            const Float4 value = pixel(picture, size.clamped(4 * x + i % 4, 4 * y + i / 4));
            colours[i] = is_frame ? visible_colour(value) : value;
            mean = mean + colours[i] * (1.0f / 16);
        }
        float channels[ENCODER_INPUTS];
        UNROLL for (int i = 0; i < 16; ++i) {
            const Float4 boosted = colours[i] * 8.0f - mean * 6.0f;
            UNROLL for (int c = 0; c < 3; ++c) channels[3 * i + c] = boosted[c];
        }
        input.write(cells.at(x, y), 0, channels);
        UNROLL for (int i = 0; i < 4; ++i) {
            const int first = 8 * (i / 2) + 2 * (i % 2);
            const Float4 total = (colours[first] + colours[first + 1]) + (colours[first + 4] + colours[first + 5]);
            const int64 sample = (2 * y + i / 2) * 2 * cells.width + 2 * x + i % 2;
            store(smaller + 4 * sample, total * 0.25f);
            grey[sample] = (total[0] + total[1] + total[2]) * (1.0f / 12);
        }
    }
};
FUSED_KERNEL(encoder_input, EncoderInput)

// Features lie in planes of eight channels, (CHUNKS, rows, columns, 8), so that neighbours load adjacent vectors.
template <class T> struct NormaliseFeatures {
    const T* prediction;
    const float* bias;
    T* features;
    BlockInput<T> key_input;  // the same again, or null
    Size size;

    DEVICE void operator()(int x, int y, int) const {
        const int cell = size.at(x, y);
        Float8 chunks[CHUNKS], squares = {};
        UNROLL for (int c = 0; c < CHUNKS; ++c) {
            chunks[c] = load8(prediction + int64(cell) * FEATURES + 8 * c) + load8(bias + 8 * c);
            squares = squares + chunks[c] * chunks[c];
        }
        const float scale = inverse_root(sum(squares) * (1.0f / FEATURES) + 1e-4f);
        UNROLL for (int c = 0; c < CHUNKS; ++c) {
            store(features + 8 * (c * size.cells() + cell), chunks[c] * scale);
            if (key_input.values) key_input.write(cell, 8 * c, chunks[c] * scale);
        }
    }
};
FUSED_KERNEL(normalise_features, NormaliseFeatures)
