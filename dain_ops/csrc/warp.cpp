// Backward warps. Interpolation is FilterInterpolation with a 2x2 filter of ones and its own rule for the border.
#include "landing.h"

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
    DEVICE Landing<W> land(const Run& run) const {
        return Landing<W>(run, shape, flow + at(run, 2, 0), W(1), Rule{W(int(shape.width)), W(int(shape.height))});
    }
    DEVICE W coefficient(int index) const { return FILTERED ? W(filter[index]) : W(1); }

    DEVICE void weigh(const Run& run, const Landing<W>& landing, int j, int i, W* weights) const {
        const int tap = at(run, size() * size(), j * size() + i);
        FOR_LANES(lane, run)
            weights[lane] = share(j, landing.beta[lane]) * share(i, landing.alpha[lane]) * coefficient(tap + lane);
    }
};

template <class T, bool FILTERED> struct WarpForward {
    typedef Wide<T> W;
    T* result;
    Warp<T, FILTERED> warp;

    DEVICE void operator()(const Run& run) const {
        const Landing<W> landing = warp.land(run);
        for (int channel = 0; channel < warp.channels(); channel += GROUP) {
            W sums[GROUP][LANES], weights[LANES], values[LANES];
            FOR_GROUP(c)
                FOR_LANES(lane, run) sums[c][lane] = 0;
            CUDA_UNROLL for (int j = 0; j < warp.size(); ++j) {
                CUDA_UNROLL for (int i = 0; i < warp.size(); ++i) {
                    warp.weigh(run, landing, j, i, weights);
                    FOR_GROUP(c) {
                        landing.gather(warp.image + warp.plane_of(run, channel + c), warp.offset(j), warp.offset(i),
                                       values);
                        FOR_LANES(lane, run) sums[c][lane] += weights[lane] * values[lane];
                    }
                }
            }
            const int first = warp.at(run, warp.channels(), channel), plane = warp.shape.plane();
            FOR_GROUP(c)
                FOR_LANES(lane, run) {
                    const W unmoved = FILTERED ? W(warp.image[first + c * plane + lane]) : W(0);
                    sums[c][lane] = landing.valid[lane] ? sums[c][lane] : unmoved;
                }
            FOR_GROUP(c)
                FOR_LANES(lane, run) result[first + c * plane + lane] = T(sums[c][lane]);
        }
    }
};

// The gradients of the flow and the filter. Either may be null.
template <class T, bool FILTERED> struct WarpBackward {
    typedef Wide<T> W;
    W* grad_flow;
    T* grad_filter;
    const T* grad;
    Warp<T, FILTERED> warp;

    static constexpr int TAPS = FILTERED ? 16 : 4;  // How many taps one pass over the channels serves.

    DEVICE void operator()(const Run& run) const {
        const Landing<W> landing = warp.land(run);
        const int size = warp.size(), taps = size * size;
        W grad_u[LANES], grad_v[LANES];
        FOR_LANES(lane, run) grad_u[lane] = grad_v[lane] = 0;
        CUDA_UNROLL for (int first = 0; first < taps; first += TAPS) {
            W dots[TAPS][LANES];
            dot_with_taps(run, landing, first, dots);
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

    // For each tap from `first` on, the sum over channels of the gradient times the image there.
    DEVICE void dot_with_taps(const Run& run, const Landing<W>& landing, int first, W (*dots)[LANES]) const {
        const int size = warp.size();
        CUDA_UNROLL for (int step = 0; step < TAPS; ++step)
            FOR_LANES(lane, run) dots[step][lane] = 0;
        for (int channel = 0; channel < warp.channels(); channel += GROUP) {
            FOR_GROUP(c) {
                const T* plane = warp.image + warp.plane_of(run, channel + c);
                const T* grads = grad + warp.at(run, warp.channels(), channel + c);
                CUDA_UNROLL for (int step = 0; step < TAPS; ++step) {
                    if (first + step >= size * size) break;
                    W values[LANES];
                    landing.gather(plane, warp.offset((first + step) / size), warp.offset((first + step) % size),
                                   values);
                    FOR_LANES(lane, run) dots[step][lane] += W(grads[lane]) * values[lane];
                }
            }
        }
    }
};

// The image's gradient, and the other two in the same launch: their loads then overlap with its atomics.
template <class T, bool FILTERED> struct WarpImageBackward {
    typedef Wide<T> W;
    Sums<W> grad_image;
    WarpBackward<T, FILTERED> others;

    DEVICE void operator()(const Run& run, const Band& band) const {
        if (SCATTER_PASS != 1 && (others.grad_flow || others.grad_filter) && band.owns(run.y)) others(run);
        const Warp<T, FILTERED>& warp = others.warp;
        const bool passes_through = FILTERED && band.owns(run.y);
        if (!passes_through && !band.is_near(run, warp.flow + warp.at(run, 2, 1), W(1), warp.size())) return;
        const Landing<W> landing = warp.land(run);
        for (int channel = 0; channel < warp.channels(); channel += GROUP) {
            const int first = warp.at(run, warp.channels(), channel), plane = warp.shape.plane();
            W grads[GROUP][LANES], terms[LANES];
            FOR_GROUP(c)
                FOR_LANES(lane, run) grads[c][lane] = W(others.grad[first + c * plane + lane]);
            CUDA_UNROLL for (int j = 0; j < warp.size(); ++j) {
                // A load cannot pass an atomic, so those of a whole row go first.
                CUDA_UNROLL for (int left = 0; left < warp.size(); left += 4) {
                    W weights[4][LANES];
                    CUDA_UNROLL for (int i = 0; i < 4; ++i)
                        if (left + i < warp.size()) warp.weigh(run, landing, j, left + i, weights[i]);
                    FOR_GROUP(c)
                        CUDA_UNROLL for (int i = 0; i < 4; ++i) {
                            if (left + i >= warp.size()) break;
                            FOR_LANES(lane, run) terms[lane] = weights[i][lane] * grads[c][lane];
                            landing.scatter(grad_image, warp.plane_of(run, channel + c), band, warp.offset(j),
                                            warp.offset(left + i), terms);
                        }
                }
            }
            if (!passes_through) continue;
            FOR_GROUP(c)
                FOR_LANES(lane, run)
                    if (!landing.valid[lane]) grad_image.add(first + c * plane + lane, grads[c][lane]);
        }
    }
};

template <class T> using InterpolationForward = WarpForward<T, false>;
template <class T> using InterpolationBackward = WarpBackward<T, false>;
template <class T> using InterpolationImageBackward = WarpImageBackward<T, false>;
LANE_KERNEL(interpolation, InterpolationForward)
LANE_KERNEL(interpolation_backward, InterpolationBackward)
SCATTER_KERNEL(interpolation_image_backward, InterpolationImageBackward)

template <class T> using FilterInterpolationForward = WarpForward<T, true>;
template <class T> using FilterInterpolationBackward = WarpBackward<T, true>;
template <class T> using FilterInterpolationImageBackward = WarpImageBackward<T, true>;
LANE_KERNEL(filter_interpolation, FilterInterpolationForward)
LANE_KERNEL(filter_interpolation_backward, FilterInterpolationBackward)
SCATTER_KERNEL(filter_interpolation_image_backward, FilterInterpolationImageBackward)
