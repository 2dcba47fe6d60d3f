// The CPU half of kernel.h: a plain C interface, threaded by torch's own pool. It is compiled once for each vector
// level in runtime/platforms.py, and linked with no C++ library.
#pragma once

#include <math.h>
#include <string.h>

#define DEVICE inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C" __attribute__((visibility("default")))
#endif

#if defined(_WIN32) && !defined(__clang__) && defined(__AVX__)
#error "GCC for Windows misaligns AVX registers on the stack. Unset CXX, and run `pip install ziglang`."
#endif

// Not atomic: a scatter runs with `whole_planes`, so that one thread owns each z, and the order of its sums is fixed.
template <class T> DEVICE void scatter_add(T* target, T value) { *target += value; }

struct CpuLaunch {
    int (*parallel_for)(int64 begin, int64 end, int64 grain, void (*body)(int64, int64, void*), void* context);
    const void* arguments;
    int64 argument_bytes;
    Extent extent;
    int64 whole_planes;
};

// Threads share out whole rows, so no value depends on how many threads there are. Each takes a few at a time, as some
// rows may have far more work than others.
struct CpuWork {
    const CpuLaunch& launch;
    int64 items, taken;
};

#define CPU_KERNEL(name, Kernel)                                                                  \
    static void name##_rows(int64 begin, int64 end, void* context) {                              \
        CpuWork& work = *static_cast<CpuWork*>(context);                                          \
        const Kernel kernel = *static_cast<const Kernel*>(work.launch.arguments);                 \
        const Extent extent = work.launch.extent;                                                 \
        const int64 rows_per_item = work.launch.whole_planes ? extent.y : 1;                      \
        const int64 step = (end - begin) / 8 + 1;                                                 \
        while ((begin = __atomic_fetch_add(&work.taken, step, __ATOMIC_RELAXED)) < work.items) {  \
            end = begin + step < work.items ? begin + step : work.items;                          \
            for (int64 row = begin * rows_per_item; row < end * rows_per_item; ++row) {           \
                const int y = int(row % extent.y), z = int(row / extent.y);                       \
                for (int x = 0; x < int(extent.x); ++x) kernel(x, y, z);                          \
            }                                                                                     \
        }                                                                                         \
    }                                                                                             \
    EXPORT int name(CpuLaunch* launch) {                                                          \
        if (launch->argument_bytes != int64(sizeof(Kernel))) return -1;                           \
        CpuWork work{*launch, launch->extent.z * (launch->whole_planes ? 1 : launch->extent.y), 0}; \
        return launch->parallel_for(0, work.items, 1, name##_rows, &work);                        \
    }

#define GRID_KERNEL(name, Kernel) CPU_KERNEL(name##_float32, Kernel<float>) CPU_KERNEL(name##_float64, Kernel<double>)
