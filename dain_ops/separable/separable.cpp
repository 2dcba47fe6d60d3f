// SeparableConv and SeparableConvFlow. `shape` is the result's; the image is size - 1 larger each way.
#include "common/lanes.h"

// How many taps a thread sums side by side. Each one that is read from the other filter then serves them all.
#ifndef TAPS
#define TAPS 4
#endif

template <class T> struct Separable {
    typedef Wide<T> W;
    const T *image, *vertical, *horizontal;
    int64 filter_size;
    Shape shape;

#ifdef FILTER_SIZE
    DEVICE int size() const { return FILTER_SIZE; }
#else
    DEVICE int size() const { return int(filter_size); }
#endif
    DEVICE int image_width() const { return int(shape.width) + size() - 1; }
    DEVICE int image_height() const { return int(shape.height) + size() - 1; }
    DEVICE int64 image_at(int z, int channel, int y, int x) const {
        return ((z * shape.channels + channel) * image_height() + y) * image_width() + x;
    }
    DEVICE int64 at(const Run& run, int64 planes, int plane) const { return run.start(shape, planes, plane); }

    // For one channel, filters TAPS rows (or columns) of each pixel's window along their length, from `first` on.
    template <bool ROWS> DEVICE void filter_lines(const Run& run, int channel, int first, W (*sums)[LANES]) const {
        const int along = ROWS ? 1 : image_width(), across = ROWS ? image_width() : 1;
        const T* filter = (ROWS ? horizontal : vertical) + at(run, size(), 0);
        const T* window = image + image_at(run.z, channel, run.y, run.x) + first * across;
        const int last = size() % TAPS ? size() - 1 - first : TAPS - 1;  // Later lines repeat the last, and go unused.
        UNROLL for (int line = 0; line < TAPS; ++line)
            FOR_LANES(lane, run) sums[line][lane] = 0;
        for (int tap = 0; tap < size(); ++tap, filter += shape.plane(), window += along) {
            FOR_LANES(lane, run) {
                const W weight = W(filter[lane]);
                UNROLL for (int line = 0; line < TAPS; ++line)
                    sums[line][lane] += weight * W(window[lesser(line, last) * across + lane]);
            }
        }
    }
};

template <class T> struct SeparableForward {
    typedef Wide<T> W;
    T* result;
    Separable<T> conv;

    DEVICE void operator()(const Run& run) const {
        for (int channel = 0; channel < int(conv.shape.channels); ++channel) {
            W total[LANES], rows[TAPS][LANES];
            FOR_LANES(lane, run) total[lane] = 0;
            for (int first = 0; first < conv.size(); first += TAPS) {
                conv.template filter_lines<true>(run, channel, first, rows);
                UNROLL for (int line = 0; line < TAPS; ++line) {
                    if (first + line >= conv.size()) break;
                    const T* weights = conv.vertical + conv.at(run, conv.size(), first + line);
                    FOR_LANES(lane, run) total[lane] += rows[line][lane] * W(weights[lane]);
                }
            }
            T* target = result + conv.at(run, conv.shape.channels, channel);
            FOR_LANES(lane, run) target[lane] = T(total[lane]);
        }
    }
};
LANE_KERNEL(separable_conv, SeparableForward)

template <class T, bool VERTICAL> struct SeparableFilterBackward {
    typedef Wide<T> W;
    T* grad_filter;
    const T* grad;
    Separable<T> conv;

    DEVICE void operator()(const Run& run) const {
        for (int first = 0; first < conv.size(); first += TAPS) {
            W totals[TAPS][LANES], lines[TAPS][LANES];
            UNROLL for (int line = 0; line < TAPS; ++line)
                FOR_LANES(lane, run) totals[line][lane] = 0;
            for (int channel = 0; channel < int(conv.shape.channels); ++channel) {
                conv.template filter_lines<VERTICAL>(run, channel, first, lines);
                const T* grads = grad + conv.at(run, conv.shape.channels, channel);
                UNROLL for (int line = 0; line < TAPS; ++line)
                    FOR_LANES(lane, run) totals[line][lane] += lines[line][lane] * W(grads[lane]);
            }
            UNROLL for (int line = 0; line < TAPS; ++line) {
                if (first + line >= conv.size()) break;
                T* target = grad_filter + conv.at(run, conv.size(), first + line);
                FOR_LANES(lane, run) target[lane] = T(totals[line][lane]);
            }
        }
    }
};
template <class T> using SeparableVerticalBackward = SeparableFilterBackward<T, true>;
template <class T> using SeparableHorizontalBackward = SeparableFilterBackward<T, false>;
LANE_KERNEL(separable_conv_vertical_backward, SeparableVerticalBackward)
LANE_KERNEL(separable_conv_horizontal_backward, SeparableHorizontalBackward)

// A gather, so it needs no atomics. The extent is (image width, image height / ROWS, batch * channels / GROUP).
template <class T> struct SeparableImageBackward {
    typedef Wide<T> W;
    T* grad_image;
    const T* grad;
    Separable<T> conv;

    static constexpr int ROWS = 8;  // _IMAGE_ROWS in separable.py

    DEVICE void operator()(const Run& run) const {
        const int size = conv.size(), groups = int(conv.shape.channels) / GROUP;
        const int z = run.z / groups, channel = run.z % groups * GROUP, top = run.y * ROWS;
        const int width = int(conv.shape.width), height = int(conv.shape.height);
        const int64 plane = conv.shape.plane();
        W sums[ROWS][GROUP][LANES];
        CUDA_UNROLL for (int row = 0; row < ROWS; ++row)
            FOR_GROUP(c)
                FOR_LANES(lane, run) sums[row][c][lane] = 0;
        for (int y = greater(top - size + 1, 0); y < lesser(top + ROWS, height); ++y) {
            const T* grads = grad + (z * conv.shape.channels + channel) * plane + y * width;
            const T* vertical = conv.vertical + z * size * plane + y * width;
            const T* horizontal = conv.horizontal + z * size * plane + y * width;
            for (int i = 0; i < size; ++i, horizontal += plane) {
                const int x = run.x - i, begin = greater(-x, 0), end = lesser(width - x, run.count);
                if (begin >= end) continue;
                W pulls[GROUP][LANES];
                FOR_GROUP(c)
                    FOR_LANES_BETWEEN(lane, begin, end)
                        pulls[c][lane] = W(grads[c * plane + x + lane]) * W(horizontal[x + lane]);
                CUDA_UNROLL for (int row = 0; row < ROWS; ++row) {
                    // The load is unconditional, so that on CUDA those of all rows are in flight together.
                    const int j = top + row - y;
                    const T* weights = vertical + clamp(j, 0, size - 1) * plane;
                    FOR_GROUP(c)
                        FOR_LANES_BETWEEN(lane, begin, end) {
                            const W sum = sums[row][c][lane] + pulls[c][lane] * W(weights[x + lane]);
                            sums[row][c][lane] = 0 <= j && j < size ? sum : sums[row][c][lane];
                        }
                }
            }
        }
        CUDA_UNROLL for (int row = 0; row < ROWS; ++row) {
            if (top + row >= conv.image_height()) break;
            FOR_GROUP(c) {
                T* target = grad_image + conv.image_at(z, channel + c, top + row, run.x);
                FOR_LANES(lane, run) target[lane] = T(sums[row][c][lane]);
            }
        }
    }
};
LANE_KERNEL(separable_conv_image_backward, SeparableImageBackward)

// The extent is (pixels, 1, batch * 2): u comes from the horizontal filter, and v from the vertical one.
template <class T> struct SeparableFlow {
    typedef Wide<T> W;
    W *result, *totals;
    const T *vertical, *horizontal;
    int64 size, plane;

    DEVICE void operator()(const Run& run) const {
        const T* filter = (run.z % 2 ? vertical : horizontal) + run.z / 2 * size * plane + run.x;
        const W centre = W(int(size) - 1) / 2;
        W total[LANES], moment[LANES];
        FOR_LANES(lane, run) total[lane] = moment[lane] = 0;
        for (int tap = 0; tap < int(size); ++tap, filter += plane)
            FOR_LANES(lane, run) total[lane] += W(filter[lane]), moment[lane] += (W(tap) - centre) * W(filter[lane]);
        FOR_LANES(lane, run) {
            const W mean = moment[lane] / total[lane];
            result[run.z * plane + run.x + lane] = total[lane] == 0 ? W(-2000) : mean;
            totals[run.z * plane + run.x + lane] = total[lane];
        }
    }
};
LANE_KERNEL(separable_conv_flow, SeparableFlow)

template <class T> struct SeparableFlowBackward {
    typedef Wide<T> W;
    T *grad_vertical, *grad_horizontal;  // Either may be null.
    const W *grad, *result, *totals;
    int64 size, plane;

    DEVICE void operator()(const Run& run) const {
        T* target = run.z % 2 ? grad_vertical : grad_horizontal;
        if (!target) return;
        target += run.z / 2 * size * plane + run.x;
        const int64 first = run.z * plane + run.x;
        const W centre = W(int(size) - 1) / 2;
        W scale[LANES], mean[LANES];
        FOR_LANES(lane, run) {
            const W ratio = grad[first + lane] / totals[first + lane];
            scale[lane] = totals[first + lane] == 0 ? W(0) : ratio, mean[lane] = result[first + lane];
        }
        for (int tap = 0; tap < int(size); ++tap, target += plane)
            FOR_LANES(lane, run) target[lane] = T(scale[lane] * (W(tap) - centre - mean[lane]));
    }
};
LANE_KERNEL(separable_conv_flow_backward, SeparableFlowBackward)
