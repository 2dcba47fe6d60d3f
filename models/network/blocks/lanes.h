// The widest vector of floats that a CPU kernel is compiled for.
#pragma once

#include "kernel.h"

#if defined(__AVX512F__)
constexpr int LANES = 16;
#elif defined(__AVX2__)
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif

#pragma GCC diagnostic ignored "-Wpsabi"  // Every function that passes a vector is inlined.
typedef float Lanes __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32 LaneBits __attribute__((vector_size(4 * LANES)));

DEVICE Lanes& lanes_at(float* values) { return *reinterpret_cast<Lanes*>(values); }
DEVICE Lanes lanes_at(const float* values) { return *reinterpret_cast<const Lanes*>(values); }
DEVICE Lanes relu(Lanes v) { return Lanes(LaneBits(v) & ~LaneBits(v < 0)); }
