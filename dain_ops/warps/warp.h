// A backward warp's inputs, where its pixels land, and the weights of their taps.
#pragma once

#include "common/landing.h"

template <class T, bool FILTERED> struct Warp {
    typedef Wide<T> W;
    const T* image;
    const W* flow;
    const T* filter;
    int64 filter_size;
    Shape shape;

    struct Rule {
        W width, height;
        DEVICE bool operator()(W x, W y, W u, W v) const {
            if (!FILTERED) return (x >= 0) & (x < width) & (y >= 0) & (y < height);
            const bool is_short = (2 * fabs(u) < width) & (2 * fabs(v) < height);
            return (x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1) & is_short;
        }
    };

    DEVICE int size() const {
#ifdef FILTER_SIZE
        return FILTERED ? FILTER_SIZE : 2;
#else
        return FILTERED ? int(filter_size) : 2;
#endif
    }
    DEVICE int channels() const {
#ifdef ONE_GROUP
        return GROUP;
#else
        return int(shape.channels);
#endif
    }
    DEVICE int offset(int tap) const { return tap + 1 - size() / 2; }
    // The bilinear weight of the half of the filter that holds this row or column, and its derivative.
    DEVICE W slope(int tap) const { return tap < size() / 2 ? W(-1) : W(1); }
    DEVICE W share(int tap, W fraction) const { return (tap < size() / 2 ? W(1) : W(0)) + slope(tap) * fraction; }

    DEVICE int at(const Run& run, int64 planes, int plane) const { return run.start(shape, planes, plane); }
    DEVICE int plane_of(const Run& run, int channel) const { return run.plane_start(shape, channels(), channel); }
    DEVICE Landing<W> land(const Run& run, const W* u, const W* v) const {
        return Landing<W>(run, shape, u, v, W(1), Rule{W(int(shape.width)), W(int(shape.height))});
    }
    DEVICE Landing<W> land(const Run& run) const {
        const W* u = flow + at(run, 2, 0);
        return land(run, u, u + shape.plane());
    }
    DEVICE W coefficient(int index) const { return FILTERED ? W(filter[index]) : W(1); }

    DEVICE void weigh(const Run& run, const Landing<W>& landing, int j, int i, W* weights) const {
        const int tap = at(run, size() * size(), j * size() + i);
        FOR_LANES(lane, run)
            weights[lane] = share(j, landing.beta[lane]) * share(i, landing.alpha[lane]) * coefficient(tap + lane);
    }
};

// The gradients of the flow and the filter. Either may be null.
template <class T, bool FILTERED> struct WarpGradients {
    typedef Wide<T> W;
    W* grad_flow;
    T* grad_filter;
    const T* grad;
    Warp<T, FILTERED> warp;

    static constexpr int TAPS = FILTERED ? 16 : 4;  // How many taps one pass over the channels serves.

    // find_dots(first, dots) gives each tap from `first` on the sum over channels of the gradient times the image.
    template <class Dots> DEVICE void write(const Run& run, const Landing<W>& landing, Dots find_dots) const {
        const int size = warp.size(), taps = size * size;
        W grad_u[LANES], grad_v[LANES];
        FOR_LANES(lane, run) grad_u[lane] = grad_v[lane] = 0;
        CUDA_UNROLL for (int first = 0; first < taps; first += TAPS) {
            W dots[TAPS][LANES];
            find_dots(first, dots);
            if (grad_flow) {
                CUDA_UNROLL for (int step = 0; step < TAPS; ++step) {
                    if (first + step >= taps) break;
                    const int j = (first + step) / size, i = (first + step) % size;
                    const int tap = warp.at(run, taps, first + step);
                    FOR_LANES(lane, run) {
                        const W dot = dots[step][lane] * warp.coefficient(tap + lane);
                        grad_u[lane] += dot * warp.slope(i) * warp.share(j, landing.beta[lane]);
                        grad_v[lane] += dot * warp.slope(j) * warp.share(i, landing.alpha[lane]);
                    }
                }
            }
            if (FILTERED && grad_filter) {
                CUDA_UNROLL for (int step = 0; step < TAPS; ++step) {
                    if (first + step >= taps) break;
                    const int j = (first + step) / size, i = (first + step) % size;
                    T* target = grad_filter + warp.at(run, taps, first + step);
                    FOR_LANES(lane, run) {
                        const W dot =
                            dots[step][lane] * warp.share(j, landing.beta[lane]) * warp.share(i, landing.alpha[lane]);
                        target[lane] = T(landing.valid[lane] ? dot : W(0));
                    }
                }
            }
        }
        if (!grad_flow) return;
        W *target_u = grad_flow + warp.at(run, 2, 0), *target_v = grad_flow + warp.at(run, 2, 1);
        FOR_LANES(lane, run) {
            const W u = grad_u[lane], v = grad_v[lane];
            target_u[lane] = landing.valid[lane] ? u : W(0);
            target_v[lane] = landing.valid[lane] ? v : W(0);
        }
    }
};
