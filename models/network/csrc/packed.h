// A pixel without alpha in 64 bits (LOWEST_PACKED in layout.py), read and written like one of four floats.
#pragma once

#include "csrc/sampling.h"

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

// A kernel that touches whole frames comes in a second form, name_packed.
#define FRAME_KERNEL(name, Kernel)                                \
    template <class> using Kernel##OfFloats = Kernel<float>;      \
    template <class> using Kernel##OfPacked = Kernel<Packed>;     \
    FUSED_KERNEL(name, Kernel##OfFloats) FUSED_KERNEL(name##_packed, Kernel##OfPacked)
