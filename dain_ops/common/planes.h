// Neighbouring planes of a tensor, for kernels whose speed is set by how many instructions they take.
#pragma once

#include "common/blocks.h"

#ifdef __HIP__
template <class T> DEVICE T* advance(T* base, uint32 count) { return base + count; }
#else
template <int BYTES> __constant__ uint32 UNSEEN_SIZE = BYTES;

// base + count, in one multiply-add. Where the compiler sees the size of T, it shifts and adds in two or three steps.
template <class T> DEVICE T* advance(T* base, uint32 count) {
    asm("{ .reg .u32 low, high; mov.b64 {low, high}, %0;"
        "  mad.lo.cc.u32 low, %1, %2, low; madc.hi.u32 high, %1, %2, high; mov.b64 %0, {low, high}; }"
        : "+l"(base) : "r"(count), "r"(UNSEEN_SIZE<sizeof(T)>));
    __builtin_assume(__isGlobal(base));
    return base;
}
#endif

template <class T, int PLANES> struct Planes {
    T* first;
    uint32 size;

    DEVICE Planes(T* tensor, int first_plane, int size) : first(tensor + uint32(first_plane * size)), size(size) {}

    DEVICE Planes held_for_warp() const {
        Planes copy = *this;
        copy.first = reinterpret_cast<T*>(held(reinterpret_cast<int64>(first)));
        return copy;
    }

    // Calls use(plane, address) for one pixel.
    template <class Use> DEVICE void each(uint32 pixel, Use use) const {
        T* address = advance(first, pixel);
        UNROLL for (int p = 0; p < PLANES; ++p) use(p, address), address = advance(address, size);
    }
    DEVICE void operator()(uint32 pixel, float* values) const {
        each(pixel, [&](int p, T* address) { values[p] = float(*address); });
    }
    DEVICE void store(uint32 pixel, const float* values) const {
        each(pixel, [&](int p, T* address) { *address = values[p]; });
    }
    DEVICE T& operator[](uint32 pixel) const { return *advance(first, pixel); }
};
