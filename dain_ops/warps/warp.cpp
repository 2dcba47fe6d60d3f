// Backward warps. Interpolation is FilterInterpolation with a 2x2 filter of ones and its own rule for the border.
#include "warps/warp.h"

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

template <class T, bool FILTERED> struct WarpBackward : WarpGradients<T, FILTERED> {
    typedef Wide<T> W;
    typedef WarpGradients<T, FILTERED> Gradients;
    using Gradients::grad, Gradients::TAPS, Gradients::warp;

    DEVICE void operator()(const Run& run) const {
        const Landing<W> landing = warp.land(run);
        this->write(run, landing, [&](int first, W(*dots)[LANES]) { dot_with_taps(run, landing, first, dots); });
    }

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
