// Whole frames in memory (frames.py). A pixel is four floats, or packed.
#pragma once

#include "common/sampling.h"

// A pixel without alpha in 64 bits (LOWEST_PACKED in layout.py), read and written like one of four floats.
typedef unsigned long long Packed;

constexpr int PACKED_BITS = 21, PACKED_SPAN = 8;
constexpr uint32 LAST_PACKED_LEVEL = (1 << PACKED_BITS) - 1;

DEVICE void set_pixel(Packed* frame, int index, Float4 colour) {
    Packed bits = 0;
    UNROLL for (int c = 0; c < 3; ++c) {
        const float level = (colour[c] - LOWEST_PACKED) * ((1 << PACKED_BITS) / PACKED_SPAN) + 0.5f;
        bits |= Packed(int(clamp(level, 0.0f, float(LAST_PACKED_LEVEL)))) << PACKED_BITS * c;
    }
    frame[index] = bits;
}

// A level becomes the mantissa of a float from 8 to 16, which costs less than a conversion.
constexpr uint32 BITS_OF_EIGHT = 0x41000000;

DEVICE Float4 pixel(const Packed* frame, int index) {
    constexpr float OFFSET = PACKED_SPAN - LOWEST_PACKED;
#ifdef __CUDACC_RTC__
    const Packed bits = __ldg(frame + index);
    Float4 colour = {0, 0, 0, 1};
    UNROLL for (int c = 0; c < 3; ++c)
        colour[c] = __uint_as_float((uint32(bits >> PACKED_BITS * c) & LAST_PACKED_LEVEL) << 2 | BITS_OF_EIGHT) - OFFSET;
    return colour;
#else
    typedef uint32 Words __attribute__((vector_size(16)));
    const Packed bits = frame[index];
    const Words levels = Words{uint32(bits), uint32(bits >> PACKED_BITS), uint32(bits >> 2 * PACKED_BITS), 0} & LAST_PACKED_LEVEL;
    return Float4(levels << 2 | BITS_OF_EIGHT) - Float4{OFFSET, OFFSET, OFFSET, PACKED_SPAN - 1};
#endif
}

template <class Pixels> DEVICE Float4 sample_frame(const Pixels* frame, Size size, float x, float y) {
    const Bilinear at(size, x, y);
    const int below = at.corner + at.down;
    return at.blend(pixel(frame, at.corner), pixel(frame, at.corner + at.right), pixel(frame, below), pixel(frame, below + at.right));
}

// A kernel that touches whole frames comes in a second form, name_packed.
#define FRAME_KERNEL(name, Kernel)                                \
    template <class> using Kernel##OfFloats = Kernel<float>;      \
    template <class> using Kernel##OfPacked = Kernel<Packed>;     \
    FUSED_KERNEL(name, Kernel##OfFloats) FUSED_KERNEL(name##_packed, Kernel##OfPacked)

template <class Pixels> struct PairOf {
    const Pixels *first, *second;
    Size size;

    DEVICE PairOf item(int z) const { return {first + 4 * size.before(z), second + 4 * size.before(z), size}; }  // of floats
};
typedef PairOf<float> FramePair;

// A batch of pictures, (B, channels, height, width).
struct Planes {
    float* values;
    int64 channels;
    Size size;

    DEVICE float* at(int x, int y, int z, int c) const { return values + size.before(z * int(channels) + c) + size.at(x, y); }
    DEVICE void write(int x, int y, int z, Float4 colour) const {
        UNROLL for (int c = 0; c < 4; ++c) if (c < channels) *at(x, y, z, c) = colour[c];
    }
    // Of the first picture, which is opaque if it has no alpha.
    DEVICE Float4 sample(float x, float y) const {
        const Bilinear place(size, x, y);
        Float4 colour = {0, 0, 0, 1};
        UNROLL for (int c = 0; c < 4; ++c) if (c < channels) colour[c] = place.one(at(0, 0, 0, c));
        return colour;
    }
    DEVICE Float4 read(int x, int y, int z) const {
        return Float4{*at(x, y, z, 0), *at(x, y, z, 1), *at(x, y, z, 2), channels == 4 ? *at(x, y, z, 3) : 0};
    }
};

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

template <class Pixels> struct ShrinkFrame {
    const Pixels* frame;
    int64 factor;
    float* copy;
    Size size;  // of the copy

    DEVICE void operator()(int x, int y, int) const {
        const int side = int(factor), stride = side * int(size.width);
        Float4 total = {};
        for (int row = side * y; row < side * (y + 1); ++row)
            for (int column = side * x; column < side * (x + 1); ++column) total = total + pixel(frame, row * stride + column);
        store(copy + 4 * int64(size.at(x, y)), total * (1.0f / (side * side)));
    }
};
FRAME_KERNEL(shrink_frame, ShrinkFrame)
