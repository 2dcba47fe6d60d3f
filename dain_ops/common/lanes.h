// Kernels that are written once, and run as one thread per pixel on CUDA and as vector code on the CPU.
//
// A LANE_KERNEL is called with a Run: up to LANES neighbouring pixels of one row. It keeps per-pixel values in
// arrays of LANES, and puts FOR_LANES innermost. On CUDA LANES is 1, so those arrays and loops compile away.
//
// A SCATTER_KERNEL also gets a Band, the target rows that it may write. On the CPU each thread owns a band and walks
// over all the sources, so every target adds up its terms in one order, however many threads there are.
#pragma once

// GCC would merge a lane loop with the loop around it, and then fail to vectorise the result.
#if defined(__GNUC__) && __GNUC__ >= 12 && !defined(__clang__) && !defined(__CUDACC_RTC__)
#pragma GCC optimize("no-loop-unroll-and-jam")
#endif

#include "kernel.h"

// Three arguments that most kernels end with. No tensor has 2^31 elements, so an int holds any offset.
struct Shape {
    int64 channels, height, width;
    DEVICE int plane() const { return int(height) * int(width); }
};

struct Run {
    int x, y, z, count;
    DEVICE int pixel(const Shape& shape) const { return y * int(shape.width) + x; }
    // Where a plane of this run's image starts in a tensor of `planes` channels, and where the run starts in it.
    DEVICE int plane_start(const Shape& shape, int64 planes, int plane) const {
        return (z * int(planes) + plane) * shape.plane();
    }
    DEVICE int start(const Shape& shape, int64 planes, int plane) const {
        return plane_start(shape, planes, plane) + pixel(shape);
    }
};

// How many channels a thread handles at once, so that their loads overlap. It divides the channel count.
#ifndef GROUP
#define GROUP 1
#endif
#define FOR_GROUP(member) UNROLL for (int member = 0; member < GROUP; ++member)

#ifdef __CUDACC_RTC__

constexpr int LANES = 1;
#define FOR_LANES(lane, run) for (int lane = 0; lane < 1; ++lane)
#define FOR_LANES_BETWEEN(lane, begin, end) if (const int lane = 0; (begin) <= 0 && 0 < (end))
#define CUDA_UNROLL UNROLL

template <class W> DEVICE W infinity() { return W(__int_as_float(0x7f800000)); }

struct Band {
    DEVICE bool owns(int) const { return true; }
    template <class W> DEVICE bool is_near(const Run&, const W*, W, int) const { return true; }
};

#define CUDA_LANE_KERNEL(name, Kernel, ...)                                        \
    template <class T> struct name##_thread {                                      \
        Kernel<T> kernel;                                                          \
        DEVICE void operator()(int x, int y, int z) const { kernel(__VA_ARGS__); } \
    };                                                                             \
    GRID_KERNEL(name, name##_thread)
#define LANE_KERNEL(name, Kernel) CUDA_LANE_KERNEL(name, Kernel, Run{x, y, z, 1})
#define SCATTER_KERNEL(name, Kernel) CUDA_LANE_KERNEL(name, Kernel, Run{x, y, z, 1}, Band{})

#else

constexpr int LANES = 64;
#define FOR_LANES_BETWEEN(lane, begin, end) _Pragma("omp simd") for (int lane = (begin); lane < (end); ++lane)
#define FOR_LANES(lane, run) FOR_LANES_BETWEEN(lane, 0, (run).count)
#define CUDA_UNROLL

template <class W> DEVICE W infinity() { return W(INFINITY); }

struct Band {
    int begin, end;
    DEVICE bool owns(int row) const { return begin <= row && row < end; }

    // Whether any pixel of the run, moved down by scale * v, lands within `margin` rows of the band.
    template <class W> DEVICE bool is_near(const Run& run, const W* v, W scale, int margin) const {
        const W low = W(begin - margin - 1), high = W(end + margin + 1);
        int near = 0;
        for (int lane = 0; lane < run.count; ++lane) {
            const W row = W(run.y) + scale * v[lane];
            near |= (low <= row) & (row <= high);
        }
        return near;
    }
};

template <class Kernel> DEVICE void walk_runs(const Kernel& kernel, const Extent& extent, int64 begin, int64 end) {
    const int width = int(extent.x);
    for (int64 row = begin; row < end; ++row)
        for (int x = 0; x < width; x += LANES)
            kernel(Run{x, int(row % extent.y), int(row / extent.y), lesser(LANES, width - x)});
}

template <class Kernel> DEVICE void walk_bands(const Kernel& kernel, const Extent& extent, int64 begin, int64 end) {
    const int width = int(extent.x), height = int(extent.y);
    for (int64 z = begin / height; z * height < end; ++z) {
        const Band band{int(greater<int64>(begin - z * height, 0)), int(lesser<int64>(end - z * height, height))};
        for (int y = 0; y < height; ++y)
            for (int x = 0; x < width; x += LANES) kernel(Run{x, y, int(z), lesser(LANES, width - x)}, band);
    }
}

#define CPU_LANE_KERNEL(name, Kernel, walk)                                                          \
    static void name##_rows(int64 begin, int64 end, void* context) {                                 \
        const CpuLaunch& launch = *static_cast<const CpuLaunch*>(context);                           \
        const Kernel kernel = *static_cast<const Kernel*>(launch.arguments);                         \
        walk(kernel, launch.extent, begin, end);                                                     \
    }                                                                                                \
    EXPORT int name(CpuLaunch* launch) {                                                             \
        if (launch->argument_bytes != int64(sizeof(Kernel))) return -1;                              \
        return launch->parallel_for(0, launch->extent.z * launch->extent.y, 1, name##_rows, launch); \
    }

#define CPU_LANE_KERNELS(name, Kernel, walk) \
    CPU_LANE_KERNEL(name##_float32, Kernel<float>, walk) CPU_LANE_KERNEL(name##_float64, Kernel<double>, walk)
#define LANE_KERNEL(name, Kernel) CPU_LANE_KERNELS(name, Kernel, walk_runs)
#define SCATTER_KERNEL(name, Kernel) CPU_LANE_KERNELS(name, Kernel, walk_bands)

#endif
