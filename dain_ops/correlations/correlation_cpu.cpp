// The sums of correlation.cu for a CPU. One call makes one row of pixels, a vector of columns at a time.
//
// Inputs come as padded rows, (B, H, C, pitch): a pixel's channels then lie close together, whatever the plane's size,
// and the zeros at both ends of a row make every shifted load safe. Pointers are to column 0.
#include "kernel.h"

namespace {

template <class T> struct Lanes {
    typedef T Vector __attribute__((vector_size(32), aligned(sizeof(T)), may_alias));
    static constexpr int COUNT = 32 / sizeof(T);

    static DEVICE const Vector& at(const T* address) { return *reinterpret_cast<const Vector*>(address); }

    // Writes the first `room` lanes, or all of them.
    static DEVICE void store(T* target, const Vector& values, int64 room) {
        if (room >= COUNT) {
            *reinterpret_cast<Vector*>(target) = values;
            return;
        }
        const Vector lanes = values;  // Only this copy has to leave its register.
        memcpy(target, &lanes, room * sizeof(T));
    }
};

struct PatchAxis {
    int64 taps, step, centre;
    DEVICE int64 shift(int64 tap) const { return (tap - centre) * step; }
};

template <class T> struct Correlate {
    T* volume;
    const T *first, *second;
    int64 channels, height, width, pitch;
    PatchAxis down, across;
    double scale;

    DEVICE void operator()(int, int y, int item) const {
        typedef Lanes<T> L;
        constexpr int GROUP = 9;  // Enough sums to fill the pipeline, and it divides the usual 9, 81 and 441 taps.
        const int64 taps = down.taps * across.taps, row_size = channels * pitch, row = (item * height + y) * row_size;
        T* target = volume + item * taps * height * width + y * width;
        for (int64 base = 0; base < taps; base += GROUP) {
            bool inside[GROUP];
            int64 offsets[GROUP];
            _Pragma("GCC unroll 1") for (int t = 0; t < GROUP; ++t) {
                const int64 shift_y = down.shift((base + t) / across.taps);
                inside[t] = base + t < taps && y + shift_y >= 0 && y + shift_y < height;
                offsets[t] = inside[t] ? shift_y * row_size + across.shift((base + t) % across.taps) : 0;
            }
            for (int64 x = 0; x < width; x += L::COUNT) {
                typename L::Vector sums[GROUP] = {};
                for (int64 at = row + x; at < row + row_size; at += pitch)
                    UNROLL for (int t = 0; t < GROUP; ++t)
                        sums[t] += L::at(first + at) * L::at(second + at + offsets[t]);
                UNROLL for (int t = 0; t < GROUP; ++t) {
                    if (base + t >= taps) break;
                    const typename L::Vector zeros = {}, values = inside[t] ? sums[t] * T(scale) : zeros;
                    L::store(target + (base + t) * height * width + x, values, width - x);
                }
            }
        }
    }
};

template <class T> struct SumTaps {
    T* result;
    const T *source, *volume;
    int64 channels, height, width, pitch, mirrored;
    PatchAxis down, across;
    double scale;

    DEVICE void operator()(int, int y, int item) const {
        typedef Lanes<T> L;
        constexpr int GROUP = 8;
        const int64 taps = down.taps * across.taps, sign = mirrored ? -1 : 1;
        const int64 left = sign * across.shift(0), step = sign * across.step, weight_step = pitch + mirrored * step;
        for (int64 base = 0; base < channels; base += GROUP) {
            int64 offsets[GROUP];
            UNROLL for (int c = 0; c < GROUP; ++c) offsets[c] = lesser(base + c, channels - 1) * pitch;
            for (int64 x = 0; x < width; x += L::COUNT) {
                typename L::Vector sums[GROUP] = {};
                for (int64 m = 0; m < down.taps; ++m) {
                    const int64 far_y = y + sign * down.shift(m);
                    if (far_y < 0 || far_y >= height) continue;
                    int64 at = (item * height + far_y) * channels * pitch + x + left;
                    int64 weight_at = ((item * height + (mirrored ? far_y : y)) * taps + m * across.taps) * pitch;
                    weight_at += x + mirrored * left;
                    for (int64 n = 0; n < across.taps; ++n, at += step, weight_at += weight_step)
                        UNROLL for (int c = 0; c < GROUP; ++c)
                            sums[c] += L::at(volume + weight_at) * L::at(source + at + offsets[c]);
                }
                UNROLL for (int c = 0; c < GROUP; ++c) {
                    if (base + c >= channels) break;
                    T* target = result + ((item * channels + base + c) * height + y) * width + x;
                    L::store(target, sums[c] * T(scale), width - x);
                }
            }
        }
    }
};

}  // namespace

GRID_KERNEL(correlate_rows, Correlate)
GRID_KERNEL(sum_taps_rows, SumTaps)
