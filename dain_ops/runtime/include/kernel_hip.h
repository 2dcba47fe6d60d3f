// Lets hipRTC compile the CUDA sources for AMD's cards. __CUDA_ARCH__ stays undefined, so code that asks for it takes
// its oldest form. Other inline PTX needs a portable form under #ifdef __HIP__.
#pragma once

#ifndef __CUDACC_RTC__
#define __CUDACC_RTC__ 1
#endif

// HIP's second number counts wavefronts where CUDA's counts blocks, so it is left to the compiler.
#undef __launch_bounds__
#define __launch_bounds__(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))

// A wavefront has 32 or 64 lanes, and the sources' warps have 32. A wavefront of 64 is thus two warps, which must
// not see each other's lanes. Its lanes run in step, so a mask need not say whom to wait for.
namespace warp {
template <class T> DEVICE T shuffle(T value, int lane, int width = 32) { return __shfl(value, lane, width); }
template <class T> DEVICE T shuffle_up(T value, int step, int width = 32) { return __shfl_up(value, step, width); }
template <class T> DEVICE T shuffle_down(T value, int step, int width = 32) { return __shfl_down(value, step, width); }
template <class T> DEVICE T shuffle_xor(T value, int bits, int width = 32) { return __shfl_xor(value, bits, width); }
DEVICE uint32 ballot(uint32 lanes, bool vote) { return uint32(__ballot(vote) >> (__lane_id() & 32)) & lanes; }
DEVICE void barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
}

// Macros, because newer releases of HIP have functions of these names, which span a whole wavefront.
#define __shfl_sync(lanes, ...) ::warp::shuffle(__VA_ARGS__)
#define __shfl_up_sync(lanes, ...) ::warp::shuffle_up(__VA_ARGS__)
#define __shfl_down_sync(lanes, ...) ::warp::shuffle_down(__VA_ARGS__)
#define __shfl_xor_sync(lanes, ...) ::warp::shuffle_xor(__VA_ARGS__)
#define __ballot_sync(lanes, vote) ::warp::ballot(lanes, vote)
#define __any_sync(lanes, vote) (::warp::ballot(lanes, vote) != 0)
#define __all_sync(lanes, vote) (::warp::ballot(lanes, !(vote)) == 0)
#define __syncwarp(...) ::warp::barrier()
