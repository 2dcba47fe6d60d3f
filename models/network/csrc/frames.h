// Work on whole frames: the encoder's inputs and outputs (motion.py), and what did not change (stillness.py).
#pragma once

#include "csrc/masks.h"
#include "csrc/packed.h"

template <class Pixels> struct ImportFrame {
    const float* planes;
    int64 channels;
    Size size;
    Pixels* frame;
    Size padded;

    DEVICE void operator()(int x, int y, int) const {
        const float* source = planes + size.clamped(x, y);
        const int64 plane = size.cells();
        const float alpha = channels == 4 ? source[3 * plane] : 1.0f;
        set_pixel(frame, padded.at(x, y), Float4{source[0], source[plane], source[2 * plane], alpha});
    }
};
FRAME_KERNEL(import_frame, ImportFrame)

// One 4x4 cell of a pyramid level: its input channels, and its 2x2 pixels of the next level.
template <class T> struct EncoderInput {
    const float* picture;
    Size size;
    int64 is_frame;  // Smaller levels already hold visible colours.
    BlockInput<T> input;
    Size cells;
    float* smaller;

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
        if (!smaller) return;
        UNROLL for (int i = 0; i < 4; ++i) {
            const int first = 8 * (i / 2) + 2 * (i % 2);
            const Float4 total = (colours[first] + colours[first + 1]) + (colours[first + 4] + colours[first + 5]);
            store(smaller + 4 * ((2 * y + i / 2) * 2 * cells.width + 2 * x + i % 2), total * 0.25f);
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

DEVICE float change(Float4 a, Float4 b) {
    const Float4 d = a - b;
    return greater(greater(fabsf(d[0]), fabsf(d[1])), greater(fabsf(d[2]), fabsf(d[3])));
}
DEVICE float alike(Float4 a, Float4 b) {
    return clamp((ALIKE_WITHIN - change(a, b)) * (1 / (ALIKE_WITHIN - EQUAL_WITHIN)), 0.0f, 1.0f);
}

template <class Pixels> struct FindChanges {
    const Pixels *first, *second;
    uint8* changed;
    Size bytes;

    DEVICE void operator()(int thread, int y, int) const {
        const int byte = bytes.at(thread / THREADS_PER_BYTE, y);
        write_byte(changed + byte, [&](int bit) {
            return change(pixel(first, 8 * byte + bit), pixel(second, 8 * byte + bit)) > EQUAL_WITHIN;
        });
    }
};
FRAME_KERNEL(find_changes, FindChanges)

template <class T> struct FindFrozen {
    const uint8* changed;
    uint8* frozen;
    Size bytes;

    static DEVICE uint32 widen(uint32 bits) { return bits | bits << 1 | bits << 2 | bits >> 1 | bits >> 2; }
    DEVICE bool has_row(int y) const { return y >= 0 && y < int(bytes.height); }

    DEVICE void operator()(int x, int y, int) const {
        const bool has_left = x > 0, has_right = x + 1 < int(bytes.width);
        uint32 rows[9];
        UNROLL for (int i = 0; i < 9; ++i) rows[i] = with_neighbours(changed, bytes, x, y + i - 4, 0);
        uint32 calm = 0;
        UNROLL for (int i = 0; i < 5; ++i)
            if (has_row(y + i - 2)) calm |= ~widen(rows[i] | rows[i + 1] | rows[i + 2] | rows[i + 3] | rows[i + 4]);
        calm &= (has_left ? 0xff : 0) | 0xff00 | (has_right ? 0xff0000 : 0);
        frozen[bytes.at(x, y)] = uint8(widen(calm) >> 8);
    }
};
FUSED_KERNEL(find_frozen, FindFrozen)
