// For CUDA kernels whose threads work together. A BLOCK_KERNEL is a struct like those of kernel.h, but it is called
// with no arguments, and finds its own place in the grid that Python gave to `launch_blocks`.
#pragma once

#include "kernel.h"

#define BLOCK_KERNEL(name, Kernel, threads, resident_blocks)                                                   \
    extern "C" __global__ void __launch_bounds__(threads, resident_blocks) name(const Kernel<SCALAR> kernel) { \
        kernel();                                                                                              \
    }

constexpr int WARP = 32;
constexpr uint32 ALL_LANES = 0xffffffff;

template <class T> struct alignas(4 * sizeof(T)) Quad {
    T lanes[4];
};

template <class T, class W> DEVICE void load_quad(W* values, const T* address, bool inside = true) {
    const Quad<T> quad = *reinterpret_cast<const Quad<T>*>(address);
    UNROLL for (int i = 0; i < 4; ++i) values[i] = inside ? W(quad.lanes[i]) : W(0);
}

DEVICE void store_quad(float* address, const float* values) {
    *reinterpret_cast<Quad<float>*>(address) = {{values[0], values[1], values[2], values[3]}};
}

template <class T, class W> DEVICE void store_quad(T* address, const W* values, W gain) {
    Quad<T> quad;
    UNROLL for (int i = 0; i < 4; ++i) quad.lanes[i] = gain * values[i];
    *reinterpret_cast<Quad<T>*>(address) = quad;
}

DEVICE int least_in_warp(int value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_min_sync(ALL_LANES, value);
#else
    UNROLL for (int distance = WARP / 2; distance; distance /= 2)
        value = lesser(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
#endif
}

// For a value that all lanes agree on. The compiler then keeps one copy for the warp, and does not work it out again
// at each use.
template <class T> DEVICE T held(T value) { return __shfl_sync(ALL_LANES, value, 0); }

// Good to one unit in the last place, in one instruction.
DEVICE float quick_inverse(float value) {
#ifdef __HIP__
    return __builtin_amdgcn_rcpf(value);
#else
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
#endif
}

// Keeps the loads before it where they are. To save registers the compiler would move each down to its first use.
DEVICE void finish_fetches() { __syncwarp(); }

// For a value that nobody reads soon, so that it gives way in the cache.
template <class T> DEVICE void store_for_later(T* target, T value) {
    static_assert(sizeof(T) == 8, "two words");
#ifdef __HIP__
    *target = value;
#else
    asm volatile("st.global.cs.b64 [%0], %1;" ::"l"(target), "l"(reinterpret_cast<const int64&>(value)) : "memory");
#endif
}

DEVICE void prefetch(const void* address) {
#if __CUDA_ARCH__ >= 700
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

// Copies one float or one quad into shared memory, or zeros unless `inside`: `source` may then point anywhere. From
// sm_80 on this does not wait for the load. `end_copies` closes a batch of them, and `await_copies` waits for all of
// this thread's but the last few.
template <int FLOATS> DEVICE void start_copy(float* target, const float* source, bool inside) {
#if __CUDA_ARCH__ >= 800
    const uint32 address = uint32(__cvta_generic_to_shared(target)), bytes = inside ? 4 * FLOATS : 0;
    if (FLOATS == 4)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(source), "r"(bytes));
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address), "l"(source), "r"(bytes));
#else
    typedef Quad<float> Four;
    if (FLOATS == 4) *reinterpret_cast<Four*>(target) = inside ? *reinterpret_cast<const Four*>(source) : Four{};
    else *target = inside ? *source : 0;
#endif
}

DEVICE void end_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int UNFINISHED> DEVICE void await_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(UNFINISHED) : "memory");
#endif
}
