// Short float vectors with one spelling for both back ends: registers on a GPU, SSE and AVX2 lanes on a CPU.
// T, the type of the convolutions' inputs and outputs, is float16 on a GPU (bfloat16 in training) and float on a CPU.
#pragma once

#include "kernel.h"

#ifdef __CUDACC_RTC__

// This only names a kernel. builds.py finds the name at the start of a line, and has the kernel compiled.
#define FUSED_KERNEL(name, Kernel) template <class T> using name##_kernel = Kernel<T>;
#define COMPILE(name) GRID_KERNEL(name, name##_kernel)
#define EACH_LANE UNROLL
#define ROLLED

template <int N, class Lane = float> struct __align__(16) Vector {
    Lane lanes[N];
    DEVICE Lane& operator[](int i) { return lanes[i]; }
    DEVICE Lane operator[](int i) const { return lanes[i]; }
};
typedef Vector<4, int> Int4;
typedef Vector<4> Float4;
typedef Vector<8> Float8;

#define LANEWISE(op)                                                                                      \
    template <int N> DEVICE Vector<N> operator op(Vector<N> a, Vector<N> b) {                             \
        UNROLL for (int i = 0; i < N; ++i) a[i] = a[i] op b[i];                                           \
        return a;                                                                                         \
    }                                                                                                     \
    template <int N> DEVICE Vector<N> operator op(Vector<N> a, float b) {                                 \
        UNROLL for (int i = 0; i < N; ++i) a[i] = a[i] op b;                                              \
        return a;                                                                                         \
    }
LANEWISE(+) LANEWISE(-) LANEWISE(*)

DEVICE float inverse_root(float x) { return rsqrtf(x); }
DEVICE float inverse(float x) { return __fdividef(1.0f, x); }
#ifdef __HIP__
DEVICE float exponential(float x) { return __expf(x); }
#else
// __expf takes three more steps, for results below 1e-38.
DEVICE float exponential(float x) {
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
    return x;
}
#endif
DEVICE void prefetch(const void*) {}
DEVICE Float4 lowest(Float4 a, Float4 b) { return Float4{fminf(a[0], b[0]), fminf(a[1], b[1]), fminf(a[2], b[2]), fminf(a[3], b[3])}; }
DEVICE Float4 highest(Float4 a, Float4 b) { return Float4{fmaxf(a[0], b[0]), fmaxf(a[1], b[1]), fmaxf(a[2], b[2]), fmaxf(a[3], b[3])}; }
DEVICE Float4 absolute(Float4 v) { return Float4{fabsf(v[0]), fabsf(v[1]), fabsf(v[2]), fabsf(v[3])}; }
DEVICE Int4 truncated(Float4 v) { return Int4{int(v[0]), int(v[1]), int(v[2]), int(v[3])}; }
DEVICE Float4 as_floats(Int4 v) { return Float4{float(v[0]), float(v[1]), float(v[2]), float(v[3])}; }
DEVICE bool all_at_most(Float4 a, Float4 b) { return (a[0] <= b[0]) & (a[1] <= b[1]) & (a[2] <= b[2]) & (a[3] <= b[3]); }
DEVICE Float4 nearer(Float4 a, Float4 b, float share) { return share < 0.5f ? a : b; }
DEVICE float largest4(Float4 v) { return fmaxf(fmaxf(v[0], v[1]), fmaxf(v[2], v[3])); }
DEVICE bool any_above(Float4 v, float limit) { return largest4(v) > limit; }
DEVICE int lowest_bit(unsigned long long bits) { return __ffsll(bits) - 1; }
DEVICE int highest_bit(uint32 bits) { return 31 - __clz(bits); }

// Whole numbers give the same result in any order, so these keep a GPU's frames the same on every run.
DEVICE void accumulate(int64* total, int64 value) { atomicAdd(reinterpret_cast<unsigned long long*>(total), value); }
template <class N> DEVICE void keep_largest(N* target, N value) { atomicMax(target, value); }
DEVICE int count_up(int* counter) { return atomicAdd(counter, 1) + 1; }

DEVICE Float4 load4(const float* source) {
    const float4 raw = __ldg(reinterpret_cast<const float4*>(source));
    return Float4{raw.x, raw.y, raw.z, raw.w};
}
DEVICE void store(float* target, Float4 v) { *reinterpret_cast<float4*>(target) = make_float4(v[0], v[1], v[2], v[3]); }

DEVICE Float8 load8(const float* source) {
    const Float4 low = load4(source), high = load4(source + 4);
    return Float8{low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]};
}
DEVICE void store(float* target, Float8 v) {
    store(target, Float4{v[0], v[1], v[2], v[3]});
    store(target + 4, Float4{v[4], v[5], v[6], v[7]});
}

#ifdef __HIP__
typedef _Float16 Half8 __attribute__((ext_vector_type(8)));
DEVICE Float8 load8(const float16* source) {
    const Half8 raw = *reinterpret_cast<const Half8*>(source);
    Float8 v;
    UNROLL for (int i = 0; i < 8; ++i) v[i] = raw[i];
    return v;
}
DEVICE void store(float16* target, Float8 v) {
    Half8 raw;
    UNROLL for (int i = 0; i < 8; ++i) raw[i] = v[i];
    *reinterpret_cast<Half8*>(target) = raw;
}
#else
DEVICE Float8 load8(const float16* source) {
    const uint4 raw = __ldg(reinterpret_cast<const uint4*>(source));
    const uint32 words[4] = {raw.x, raw.y, raw.z, raw.w};
    Float8 v;
    UNROLL for (int i = 0; i < 4; ++i)
        asm("{.reg .f16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b;}"
            : "=f"(v[2 * i]), "=f"(v[2 * i + 1]) : "r"(words[i]));
    return v;
}
DEVICE void store(float16* target, Float8 v) {
    uint32 words[4];
    UNROLL for (int i = 0; i < 4; ++i)
        asm("{.reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b};}"
            : "=r"(words[i]) : "f"(v[2 * i]), "f"(v[2 * i + 1]));
    *reinterpret_cast<uint4*>(target) = make_uint4(words[0], words[1], words[2], words[3]);
}
#endif

DEVICE Float8 load8(const bfloat16* source) {
    const uint4 raw = __ldg(reinterpret_cast<const uint4*>(source));
    const uint32 words[4] = {raw.x, raw.y, raw.z, raw.w};
    Float8 v;
    UNROLL for (int i = 0; i < 4; ++i)
        v[2 * i] = __uint_as_float(words[i] << 16), v[2 * i + 1] = __uint_as_float(words[i] & 0xffff0000u);
    return v;
}
DEVICE void store(bfloat16* target, Float8 v) {
    uint32 words[4];
    UNROLL for (int i = 0; i < 4; ++i) words[i] = bfloat16(v[2 * i]).bits | uint32(bfloat16(v[2 * i + 1]).bits) << 16;
    *reinterpret_cast<uint4*>(target) = make_uint4(words[0], words[1], words[2], words[3]);
}

#else

#pragma GCC diagnostic ignored "-Wpsabi"  // Every function that passes a vector is inlined.
#define FUSED_KERNEL(name, Kernel) CPU_KERNEL(name##_float32, Kernel<float>)
#define EACH_LANE _Pragma("omp simd")
#define ROLLED _Pragma("GCC unroll 1")  // Unrolled first, a short sum would not be vectorised.

typedef int Int4 __attribute__((vector_size(16)));
typedef float Float4 __attribute__((vector_size(16)));
typedef float Float8 __attribute__((vector_size(32)));

DEVICE float inverse_root(float x) { return 1.0f / sqrtf(x); }
DEVICE float inverse(float x) { return 1.0f / x; }
DEVICE void prefetch(const void* soon) { __builtin_prefetch(soon); }
DEVICE Float4 lowest(Float4 a, Float4 b) { return a < b ? a : b; }
DEVICE Float4 highest(Float4 a, Float4 b) { return a > b ? a : b; }
DEVICE Float4 absolute(Float4 v) { return Float4(Int4(v) & 0x7fffffff); }
DEVICE Int4 truncated(Float4 v) { return __builtin_convertvector(v, Int4); }
DEVICE Float4 as_floats(Int4 v) { return __builtin_convertvector(v, Float4); }
#ifdef __SSE__
DEVICE bool is_any_set(Int4 answers) { return __builtin_ia32_movmskps(Float4(answers)) != 0; }
#else
DEVICE bool is_any_set(Int4 answers) { return (answers[0] | answers[1] | answers[2] | answers[3]) != 0; }
#endif
DEVICE bool all_at_most(Float4 a, Float4 b) { return !is_any_set(~(a <= b)); }
DEVICE bool any_above(Float4 v, float limit) { return is_any_set(v > limit); }
DEVICE Float4 nearer(Float4 a, Float4 b, float share) { return Float4{} + share < 0.5f ? a : b; }  // by lanes, so with no branch
DEVICE float largest4(Float4 v) {
    v = highest(v, Float4{v[2], v[3], v[0], v[1]});
    return highest(v, Float4{v[1], v[0], v[3], v[2]})[0];
}
DEVICE int lowest_bit(unsigned long long bits) { return __builtin_ctzll(bits); }
DEVICE int highest_bit(uint32 bits) { return 31 - __builtin_clz(bits); }

DEVICE void accumulate(int64* total, int64 value) { *total += value; }  // The kernel must run with `whole_planes`.
template <class N> DEVICE void keep_largest(N* target, N value) {
    N old = __atomic_load_n(target, __ATOMIC_RELAXED);
    while (old < value && !__atomic_compare_exchange_n(target, &old, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
}
DEVICE int count_up(int* counter) { return __atomic_add_fetch(counter, 1, __ATOMIC_RELAXED); }

// Within 4e-6 of expf. Unlike a library call it inlines, so the vector registers need not be saved around it.
DEVICE float exponential(float x) {
    const float power = clamp(x * 1.44269504f, -125.0f, 125.0f);
    const int exponent = int(power + 127.5f);  // with its bias
    const float f = (power - float(exponent - 127)) * 0.69314718f;
    const int bits = exponent << 23;
    float scale;
    memcpy(&scale, &bits, sizeof scale);
    return scale * (1 + f * (1 + f * (0.5f + f * (1 / 6.0f + f * (1 / 24.0f + f * (1 / 120.0f))))));
}

template <class V> DEVICE V load(const float* source) {
    V v;
    memcpy(&v, source, sizeof v);
    return v;
}
DEVICE Float4 load4(const float* source) { return load<Float4>(source); }
DEVICE Float8 load8(const float* source) { return load<Float8>(source); }
template <class V> DEVICE void store(float* target, const V& v) { memcpy(target, &v, sizeof v); }

#endif

DEVICE Float4 low_half(const Float8& v) { return Float4{v[0], v[1], v[2], v[3]}; }
DEVICE Float4 high_half(const Float8& v) { return Float4{v[4], v[5], v[6], v[7]}; }
template <class V> DEVICE V mix(const V& a, const V& b, float share) { return a + (b - a) * share; }
// As torch.lerp: exact at both ends.
DEVICE Float4 exact_mix(Float4 a, Float4 b, float share) { return nearer(a, b, share) + (b - a) * nearer(Float4{} + share, Float4{} + (share - 1), share); }
DEVICE float sum(const Float8& v) { return ((v[0] + v[4]) + (v[1] + v[5])) + ((v[2] + v[6]) + (v[3] + v[7])); }
// Lane i is the sum of vector i. Side by side, the sums take a third of the steps.
DEVICE Float8 sum_each(const Float8 (&v)[8]) {
    const auto pairs = [](const Float8& a, const Float8& b) {
        return Float8{a[0], a[2], b[0], b[2], a[4], a[6], b[4], b[6]} + Float8{a[1], a[3], b[1], b[3], a[5], a[7], b[5], b[7]};
    };
    const Float8 a = pairs(pairs(v[0], v[1]), pairs(v[2], v[3])), b = pairs(pairs(v[4], v[5]), pairs(v[6], v[7]));
    return Float8{a[0], a[1], a[2], a[3], b[0], b[1], b[2], b[3]} + Float8{a[4], a[5], a[6], a[7], b[4], b[5], b[6], b[7]};
}
DEVICE float dot3(Float4 a, Float4 b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }
DEVICE float largest3(Float4 v) { return greater(greater(v[0], v[1]), v[2]); }
DEVICE float difference3(Float4 a, Float4 b) { return largest3(absolute(a - b)); }
DEVICE float distance3(Float4 a, Float4 b) { return fabsf(a[0] - b[0]) + fabsf(a[1] - b[1]) + fabsf(a[2] - b[2]); }
// The nearest whole number. Anything wild comes out far from every frame, and safe to add to.
DEVICE int whole(float x) { return int(rintf(clamp(x, -1e6f, 1e6f))); }

DEVICE float squash(float x) { return x * inverse_root(1 + fabsf(x)); }
DEVICE Float4 squash(Float4 v) {
    float lanes[4];
    EACH_LANE for (int i = 0; i < 4; ++i) lanes[i] = squash(v[i]);
    return Float4{lanes[0], lanes[1], lanes[2], lanes[3]};
}

// Writes N channels, a multiple of 8, as whole vectors.
template <int N, class T> DEVICE void store_channels(T* target, const float (&v)[N]) {
    UNROLL for (int i = 0; i < N; i += 8)
        store(target + i, Float8{v[i], v[i + 1], v[i + 2], v[i + 3], v[i + 4], v[i + 5], v[i + 6], v[i + 7]});
}

// What a block reads: for each cell, vectors of eight channels. They lie side by side, or in a plane each.
template <class T> struct BlockInput {
    T* values;
    int64 cell_step, vector_step;

    DEVICE T* at(int cell, int channel) const { return values + cell * cell_step + channel / 8 * vector_step; }
    DEVICE void write(int cell, int channel, Float8 v) const { store(at(cell, channel), v); }
    template <int N> DEVICE void write(int cell, int channel, const float (&v)[N]) const {
        T* target = at(cell, channel);
        UNROLL for (int i = 0; i < N; i += 8, target += vector_step)
            store(target, Float8{v[i], v[i + 1], v[i + 2], v[i + 3], v[i + 4], v[i + 5], v[i + 6], v[i + 7]});
    }
};

// Reads N channels of a block's head, which leaves its bias to the kernel that follows it.
template <int N, class T> DEVICE void load_prediction(float (&v)[N], const T* source, const float* bias) {
    UNROLL for (int i = 0; i < N; i += 8) {
        const Float8 chunk = load8(source + i) + load8(bias + i);
        UNROLL for (int j = 0; j < 8; ++j) v[i + j] = chunk[j];
    }
}
