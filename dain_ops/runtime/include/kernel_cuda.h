// The GPU half of kernel.h. Python defines SCALAR, the one type that this compilation is for.
#pragma once

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

#ifdef __HIP__
#include "kernel_hip.h"
#endif

struct float16 {
    uint16 bits;
    float16() = default;
#ifdef __HIP__
    DEVICE float16(float value) : bits(__builtin_bit_cast(uint16, _Float16(value))) {}
    DEVICE operator float() const { return float(__builtin_bit_cast(_Float16, bits)); }
#else
    DEVICE float16(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
    DEVICE operator float() const {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
#endif
};

struct bfloat16 {
    uint16 bits;
    bfloat16() = default;
    DEVICE bfloat16(float value) {
        const uint32 word = __float_as_uint(value);
        bits = value != value ? 0x7fc0 : (word + 0x7fff + ((word >> 16) & 1)) >> 16;  // Round to nearest, ties to even.
    }
    DEVICE operator float() const { return __uint_as_float(uint32(bits) << 16); }
};

template <class T> DEVICE void scatter_add(T* target, T value) { atomicAdd(target, value); }

// The compiler saves registers by waiting for each load soon after it. Asking for only a few resident blocks
// lets it keep many loads in flight instead.
#ifdef RESIDENT_BLOCKS
#define GRID_BOUNDS __launch_bounds__(256, RESIDENT_BLOCKS)
#else
#define GRID_BOUNDS __launch_bounds__(256)
#endif

// A block is 32 or 256 threads wide. Dividing by blockDim.x would put 20 instructions before each thread's first load.
DEVICE uint32 blocks_for(uint32 width) { return blockDim.x == 32 ? (width + 31) / 32 : (width + 255) / 256; }

// A grid holds only 65,535 blocks along y and z, so the launch folds z into the grid's first axis.
#define GRID_KERNEL(name, Kernel)                                                                        \
    extern "C" __global__ void GRID_BOUNDS name(const Kernel<SCALAR> kernel, const Extent extent) {      \
        const uint32 blocks_across = blocks_for(uint32(extent.x));                                       \
        const uint32 z = extent.z == 1 ? 0 : blockIdx.x / blocks_across;                                 \
        const int x = (blockIdx.x - z * blocks_across) * blockDim.x + threadIdx.x;                       \
        const int y = (blockIdx.z * gridDim.y + blockIdx.y) * blockDim.y + threadIdx.y;                  \
        if (x < int(extent.x) && y < int(extent.y)) kernel(x, y, int(z));                                \
    }
