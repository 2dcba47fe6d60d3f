// What every kernel file includes. It compiles under NVRTC and hipRTC, with no system headers, and under GCC or Clang.
//
// A kernel is a struct template over its scalar type. Its fields are its arguments, in the order that Python passes
// them, and each is 8 bytes wide: a pointer (a tensor, or null for None), an int64 or a double.
//
//     template <class T> struct Scale {
//         const T* source; T* target; int64 width; double gain;
//         DEVICE void operator()(int x, int y, int z) const { ... }
//     };
//     GRID_KERNEL(scale, Scale)
//
// GRID_KERNEL calls it once for each point of a three-dimensional extent, on either back end.
#pragma once

typedef long long int64;
typedef unsigned int uint32;
typedef unsigned short uint16;
typedef unsigned char uint8;

struct Extent {
    int64 x, y, z;
};

// Coordinates and sums are float32 for every scalar type but float64.
template <class T> struct WideOf { typedef float type; };
template <> struct WideOf<double> { typedef double type; };
template <class T> using Wide = typename WideOf<T>::type;

#if defined(__CUDACC_RTC__) || defined(__HIP__)
#include "kernel_cuda.h"
#else
#include "kernel_cpu.h"
#endif

template <class T> DEVICE T lesser(T a, T b) { return b < a ? b : a; }
template <class T> DEVICE T greater(T a, T b) { return a < b ? b : a; }
// NaN comes out as `low`, so the result is always safe to turn into an index.
template <class T> DEVICE T clamp(T value, T low, T high) { return lesser(greater(low, value), high); }
