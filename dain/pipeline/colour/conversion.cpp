// Packed planes to float RGB(A) and back, each in one pass. conversion.py makes the tables, and has the PyTorch twin.
#include "kernel.h"

constexpr int DOWN_TAPS = 5;

// The four numbers of one row of an affine colour matrix.
DEVICE float mix(const float* row, float a, float b, float c) { return row[0] * a + row[1] * b + row[2] * c + row[3]; }

template <class Sample> DEVICE Sample quantise(float value, float peak) {
    return sizeof(Sample) == 4 ? Sample(clamp(value, 0.0f, peak)) : Sample(int(clamp(value, 0.0f, peak) + 0.5f));
}

// The extent is the frame. Each axis has two taps for each pixel, which reach into the chroma planes.
template <class T, class Sample> struct PlanesToRgb {
    const Sample* planes;
    T* rgb;
    const float* matrix;
    const int* column_taps;
    const float* column_weights;
    const int* row_taps;
    const float* row_weights;
    int64 width, height, chroma_width, chroma_height, has_alpha, peak;

    // Where a pixel's chroma comes from, along one axis.
    struct Taps {
        int low, high;
        float to_low, to_high;
    };

    DEVICE Taps across(int x) const {
        return {column_taps[2 * x], column_taps[2 * x + 1], column_weights[2 * x], column_weights[2 * x + 1]};
    }
    DEVICE Taps down(int y) const {
        return {row_taps[2 * y], row_taps[2 * y + 1], row_weights[2 * y], row_weights[2 * y + 1]};
    }

    template <class Value> static DEVICE float blend(const Value* above, const Value* below, Taps x, Taps y) {
        return y.to_low * (x.to_low * float(above[x.low]) + x.to_high * float(above[x.high])) +
               y.to_high * (x.to_low * float(below[x.low]) + x.to_high * float(below[x.high]));
    }

    DEVICE float chroma(const Sample* plane, int x, int y) const {
        const Taps rows = down(y);
        return blend(plane + rows.low * chroma_width, plane + rows.high * chroma_width, across(x), rows);
    }

    DEVICE void operator()(int x, int y, int) const {
        const int64 area = width * height, chroma_area = chroma_width * chroma_height, at = y * width + x;
        const float luma = float(planes[at]);
        const float u = chroma_area ? chroma(planes + area, x, y) : 0.0f;
        const float v = chroma_area ? chroma(planes + area + chroma_area, x, y) : 0.0f;
        const float red = mix(matrix, luma, u, v), green = mix(matrix + 4, luma, u, v);
        const float blue = mix(matrix + 8, luma, u, v);
        rgb[at] = red;
        rgb[area + at] = green;
        rgb[2 * area + at] = blue;
        if (has_alpha) rgb[3 * area + at] = float(planes[area + 2 * chroma_area + at]) / float(int(peak));
    }
};

// The extent is the frame with the chroma plane's rows below it. Each axis has DOWN_TAPS taps for each chroma sample.
template <class T, class Sample> struct RgbToPlanes {
    Sample* planes;
    float* fault;  // It takes a value that is not finite, if the frame has any.
    const T* rgb;
    const float* matrix;
    const int* column_taps;
    const float* column_weights;
    const int* row_taps;
    const float* row_weights;
    int64 width, height, chroma_width, chroma_height, has_alpha, peak;

    // NaN and infinity in any colour reach luma, even with a weight of 0.
    DEVICE void check(float sum) const {
        if (sum - sum != 0) *fault = sum;
    }

    DEVICE void operator()(int x, int y, int) const {
        const int64 area = width * height, chroma_area = chroma_width * chroma_height;
        const float top = float(int(peak));
        if (y < height) {
            const int64 at = y * width + x;
            const float luma = mix(matrix, rgb[at], rgb[area + at], rgb[2 * area + at]), alpha = has_alpha ? rgb[3 * area + at] : 0;
            planes[at] = quantise<Sample>(luma, top);
            if (has_alpha) planes[area + 2 * chroma_area + at] = quantise<Sample>(alpha * top, top);
            return check(luma + alpha);
        }
        if (x >= chroma_width) return;
        y -= int(height);
        const int* columns = column_taps + DOWN_TAPS * x;
        const float* across = column_weights + DOWN_TAPS * x;
        float sums[3] = {0, 0, 0};
        for (int tap = 0; tap < DOWN_TAPS; ++tap) {
            const float down = row_weights[DOWN_TAPS * y + tap];
            if (down == 0) continue;
            const T* row = rgb + row_taps[DOWN_TAPS * y + tap] * width;
            UNROLL
            for (int channel = 0; channel < 3; ++channel) {
                float sum = 0;
                UNROLL
                for (int column = 0; column < DOWN_TAPS; ++column) {
                    sum += across[column] * float(row[channel * area + columns[column]]);
                }
                sums[channel] += down * sum;
            }
        }
        const int64 at = area + y * chroma_width + x;
        planes[at] = quantise<Sample>(mix(matrix + 4, sums[0], sums[1], sums[2]), top);
        planes[at + chroma_area] = quantise<Sample>(mix(matrix + 8, sums[0], sums[1], sums[2]), top);
    }
};

#ifdef __CUDACC_RTC__
#define COLOUR_KERNEL(name, Kernel, Sample)                   \
    template <class T> using name##_of = Kernel<T, Sample>; \
    GRID_KERNEL(name, name##_of)
#else
#include "colour/conversion_rows.h"
#define COLOUR_KERNEL(name, Kernel, Sample)         \
    typedef Kernel##Rows<float, Sample> name##_of; \
    CPU_KERNEL(name##_float32, name##_of)
#endif

#define COLOUR_KERNELS(bytes, Sample)                         \
    COLOUR_KERNEL(planes_to_rgb_##bytes, PlanesToRgb, Sample) \
    COLOUR_KERNEL(rgb_to_planes_##bytes, RgbToPlanes, Sample)

COLOUR_KERNELS(1, uint8)
COLOUR_KERNELS(2, uint16)
COLOUR_KERNELS(4, float)
