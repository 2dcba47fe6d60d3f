// The colour kernels for a CPU, a row at a call. Away from the edges the taps repeat, so the loops need no tables and
// become vector code. The arithmetic is that of conversion.cpp, which also does the edges and the rarer layouts.
#pragma once

#define SHARED __attribute__((noinline))  // A copy for each caller would triple the time to compile.

constexpr int RUN = 256;  // Samples whose values in between stay in the nearest cache.
constexpr int EDGE = 4;   // Chroma samples at either end whose taps may be clipped or mirrored.

// Pixels for each chroma sample across, if that is 1 or 2 and the row is more than its edges. Otherwise 0.
DEVICE int regular_step(int64 width, int64 chroma_width) {
    return chroma_width <= 2 * EDGE ? 0 : chroma_width == width ? 1 : chroma_width == (width + 1) / 2 ? 2 : 0;
}

// Adds one row's share to `count` chroma samples, whose first tap is at `row`.
template <int STEP> SHARED void add_row(const float* row, const float* weights, float down, int count, float* sums) {
    float across[DOWN_TAPS], phases[STEP][RUN + DOWN_TAPS];  // Even and odd pixels apart, so each tap reads in order.
    memcpy(across, weights, sizeof across);
    for (int64 i = 0; i < count + (DOWN_TAPS - 1) / STEP; ++i) {
        UNROLL
        for (int phase = 0; phase < STEP; ++phase) phases[phase][i] = row[STEP * i + phase];
    }
    for (int64 i = 0; i < count; ++i) {
        float sum = 0;
        UNROLL
        for (int column = 0; column < DOWN_TAPS; ++column) {
            sum += across[column] * phases[column % STEP][i + column / STEP];
        }
        sums[i] += down * sum;
    }
}

template <class T, class Sample> struct PlanesToRgbRows {
    typedef PlanesToRgb<T, Sample> Pixels;
    Pixels pixels;

    // The chroma of the pixels that belong to `count` samples from `start` on.
    template <int STEP> SHARED void enlarge(const Sample* plane, int start, int count, int y, float* values) const {
        const typename Pixels::Taps rows = pixels.down(y);
        float above[RUN + 2], below[RUN + 2];
        const Sample* upper = plane + rows.low * pixels.chroma_width + start - 1;
        const Sample* lower = plane + rows.high * pixels.chroma_width + start - 1;
        for (int i = 0; i < count + 2; ++i) above[i] = float(upper[i]), below[i] = float(lower[i]);
        typename Pixels::Taps columns[STEP];
        for (int phase = 0; phase < STEP; ++phase) {
            columns[phase] = pixels.across(STEP * start + phase);
            columns[phase].low -= start - 1;
            columns[phase].high -= start - 1;
        }
        for (int64 i = 0; i < count; ++i) {
            UNROLL
            for (int phase = 0; phase < STEP; ++phase) {
                values[STEP * i + phase] = Pixels::blend(above + i, below + i, columns[phase], rows);
            }
        }
    }

    DEVICE void convert(int step, int start, int count, int y) const {
        const int64 area = pixels.width * pixels.height, chroma_area = pixels.chroma_width * pixels.chroma_height;
        float u[2 * RUN], v[2 * RUN], matrix[12];
        const auto enlarged = step == 1 ? &PlanesToRgbRows::enlarge<1> : &PlanesToRgbRows::enlarge<2>;
        (this->*enlarged)(pixels.planes + area, start, count, y, u);
        (this->*enlarged)(pixels.planes + area + chroma_area, start, count, y, v);
        memcpy(matrix, pixels.matrix, sizeof matrix);
        const Sample* luma = pixels.planes + y * pixels.width + step * start;
        T* rgb = pixels.rgb + y * pixels.width + step * start;
#pragma omp simd
        for (int64 x = 0; x < step * count; ++x) {
            rgb[x] = mix(matrix, float(luma[x]), u[x], v[x]);
            rgb[area + x] = mix(matrix + 4, float(luma[x]), u[x], v[x]);
            rgb[2 * area + x] = mix(matrix + 8, float(luma[x]), u[x], v[x]);
        }
        if (!pixels.has_alpha) return;
        const float top = float(int(pixels.peak));
#pragma omp simd
        for (int64 x = 0; x < step * count; ++x) rgb[3 * area + x] = float(luma[area + 2 * chroma_area + x]) / top;
    }

    DEVICE void operator()(int, int y, int) const {
        const int step = regular_step(pixels.width, pixels.chroma_width), end = int(pixels.chroma_width) - EDGE;
        for (int start = EDGE; step && start < end; start += RUN) convert(step, start, lesser(RUN, end - start), y);
        for (int x = 0; x < int(pixels.width); x = x + 1 == step * EDGE ? step * end : x + 1) pixels(x, y, 0);
    }
};

template <class T, class Sample> struct RgbToPlanesRows {
    RgbToPlanes<T, Sample> pixels;

    DEVICE void luma_row(int y) const {
        const int64 width = pixels.width, area = width * pixels.height;
        const float top = float(int(pixels.peak));
        const T* rgb = pixels.rgb + y * width;
        Sample* luma = pixels.planes + y * width;
        float matrix[4], sum = 0;
        memcpy(matrix, pixels.matrix, sizeof matrix);
#pragma omp simd reduction(+ : sum)
        for (int64 x = 0; x < width; ++x) {
            const float value = mix(matrix, rgb[x], rgb[area + x], rgb[2 * area + x]);
            luma[x] = quantise<Sample>(value, top), sum += value;
        }
        if (!pixels.has_alpha) return pixels.check(sum);
        Sample* alpha = luma + area + 2 * pixels.chroma_width * pixels.chroma_height;
#pragma omp simd reduction(+ : sum)
        for (int64 x = 0; x < width; ++x) alpha[x] = quantise<Sample>(rgb[3 * area + x] * top, top), sum += rgb[3 * area + x];
        pixels.check(sum);
    }

    DEVICE void chroma_run(int step, int start, int count, int y) const {
        const int64 area = pixels.width * pixels.height, chroma_area = pixels.chroma_width * pixels.chroma_height;
        float sums[3][RUN] = {}, matrix[12];
        const auto add = step == 1 ? add_row<1> : add_row<2>;
        memcpy(matrix, pixels.matrix, sizeof matrix);
        for (int tap = DOWN_TAPS * y; tap < DOWN_TAPS * (y + 1); ++tap) {
            const float down = pixels.row_weights[tap];
            if (down == 0) continue;
            for (int channel = 0; channel < 3; ++channel) {
                const T* row = pixels.rgb + channel * area + pixels.row_taps[tap] * pixels.width;
                const int first = DOWN_TAPS * start;
                add(row + pixels.column_taps[first], pixels.column_weights + first, down, count, sums[channel]);
            }
        }
        const float top = float(int(pixels.peak));
        Sample* target = pixels.planes + area + y * pixels.chroma_width + start;
#pragma omp simd
        for (int64 i = 0; i < count; ++i) {
            target[i] = quantise<Sample>(mix(matrix + 4, sums[0][i], sums[1][i], sums[2][i]), top);
            target[chroma_area + i] = quantise<Sample>(mix(matrix + 8, sums[0][i], sums[1][i], sums[2][i]), top);
        }
    }

    DEVICE void operator()(int, int y, int) const {
        if (y < pixels.height) return luma_row(y);
        const int step = regular_step(pixels.width, pixels.chroma_width), end = int(pixels.chroma_width) - EDGE;
        for (int start = EDGE; step && start < end; start += RUN) {
            chroma_run(step, start, lesser(RUN, end - start), y - int(pixels.height));
        }
        for (int x = 0; x < int(pixels.chroma_width); x = step && x + 1 == EDGE ? end : x + 1) pixels(x, y, 0);
    }
};
