// AdaptiveWeightInterpolation. All but the two Blend kernels serve one direction, and are launched for each.
//
// A direction keeps two tensors: the root of each source's confidence, and its sums P (a plane for each channel), Q and
// R.
#include "splat/splat.h"

template <class T> struct Confidence {
    typedef Wide<T> W;
    W* roots;
    int64 clamped;
    Match<T> match;

    DEVICE void operator()(const Run& run) const {
        const Landing<W> still(run, match.shape), landing = match.land(run, W(1));
        W errors[LANES];
        FOR_LANES(lane, run) errors[lane] = 0;
        for (int channel = 0; channel < int(match.shape.channels); ++channel) {
            typename Match<T>::Windows windows;
            match.read(run, still, landing, channel, windows);
            CUDA_UNROLL for (int tap = 0; tap < 9; ++tap)
                FOR_LANES(lane, run) errors[lane] += fabs(windows.difference(landing, tap / 3, tap % 3, lane));
        }
        const W gain = match.gain(), lowest = clamped ? W(0) : -infinity<W>();
        W* target = roots + match.at(run, 1, 0);
        FOR_LANES(lane, run) {
            const W root = greater(1 - gain * errors[lane], lowest);
            target[lane] = landing.valid[lane] ? root : W(OUTSIDE_ROOT);
        }
    }
};
LANE_KERNEL(splat_confidence, Confidence)

// What a source multiplies by G for one plane of the sums: its confidence times its colour, its confidence, or 1.
template <class T>
DEVICE void payload(const Run& run, const Match<T>& match, const Wide<T>* roots, int plane, Wide<T>* values) {
    const int channels = int(match.shape.channels);
    const Wide<T>* root = roots + match.at(run, 1, 0);
    if (plane < channels) {
        const T* colour = match.own + match.at(run, channels, plane);
        FOR_LANES(lane, run) values[lane] = root[lane] * root[lane] * Wide<T>(colour[lane]);
    } else if (plane == channels) {
        FOR_LANES(lane, run) values[lane] = root[lane] * root[lane];
    } else {
        FOR_LANES(lane, run) values[lane] = 1;
    }
}

template <class T> struct Splat {
    typedef Wide<T> W;
    Sums<W> sums;
    const W* roots;
    Footprint<W> footprint;
    Match<T> match;

    DEVICE void operator()(const Run& run, const Band& band) const {
        if (!band.is_near(run, match.flow + match.at(run, 2, 1), W(footprint.time), 2)) return;
        const Landing<W> landing = match.land(run, W(footprint.time));
        const int planes = int(match.shape.channels) + 2;
        W weights[16][LANES], values[LANES], terms[LANES];
        CUDA_UNROLL for (int tap = 0; tap < 16; ++tap) {
            footprint.roots(run, landing, tap % 4 - 1, tap / 4 - 1, weights[tap]);
            FOR_LANES(lane, run) weights[tap][lane] *= weights[tap][lane];
        }
        for (int plane = 0; plane < planes; ++plane) {
            payload(run, match, roots, plane, values);
            const int first = (run.z * planes + plane) * match.shape.plane();
            // Column by column, so that on a CPU no load waits for the overlapping store just before it.
            CUDA_UNROLL for (int tap = 0; tap < 16; ++tap) {
                FOR_LANES(lane, run) terms[lane] = weights[tap][lane] * values[lane];
                landing.scatter(sums, first, band, tap % 4 - 1, tap / 4 - 1, terms);
            }
        }
    }
};
SCATTER_KERNEL(splat, Splat)

// Mixes the two directions' sums.
template <class W> struct Mix {
    const W *sums1, *sums2;
    double time, epsilon;
    int64 training;
    Shape shape;

    struct Weights {
        W omega[2][LANES], colour_scale[2][LANES];  // A direction's colour is P times its colour_scale.
        W inverse_total[LANES];                     // 0 where the result is forced to 0.
    };

    DEVICE const W* sums(int side) const { return side ? sums2 : sums1; }
    DEVICE W gain(int side) const { return 2 * (side ? W(time) : W(1 - time)); }
    DEVICE int at(const Run& run, int64 plane) const { return run.start(shape, shape.channels + 2, int(plane)); }
    DEVICE int colour_at(const Run& run, int channel) const { return run.start(shape, shape.channels, channel); }

    DEVICE void weigh(const Run& run, Weights& weights) const {
        const W small = W(epsilon), hole_limit = training ? -infinity<W>() : W(10 * epsilon);
        CUDA_UNROLL for (int side = 0; side < 2; ++side) {
            const W *q = sums(side) + at(run, shape.channels), *r = q + shape.plane(), scale = gain(side);
            FOR_LANES(lane, run) {
                weights.omega[side][lane] = scale * q[lane] / (r[lane] + small);
                weights.colour_scale[side][lane] = 1 / (q[lane] + small);
            }
        }
        FOR_LANES(lane, run) {
            const W total = weights.omega[0][lane] + weights.omega[1][lane], inverse = 1 / (total + small);
            weights.inverse_total[lane] = total <= hole_limit ? W(0) : inverse;
        }
    }
};

template <class T> struct Blend {
    typedef Wide<T> W;
    T* result;
    Mix<W> mix;

    DEVICE void operator()(const Run& run) const {
        typename Mix<W>::Weights weights;
        mix.weigh(run, weights);
        for (int channel = 0; channel < int(mix.shape.channels); ++channel) {
            const W *p1 = mix.sums1 + mix.at(run, channel), *p2 = mix.sums2 + mix.at(run, channel);
            T* target = result + mix.colour_at(run, channel);
            FOR_LANES(lane, run) {
                const W sum = p1[lane] * weights.colour_scale[0][lane] * weights.omega[0][lane] +
                              p2[lane] * weights.colour_scale[1][lane] * weights.omega[1][lane];
                target[lane] = T(weights.inverse_total[lane] == 0 ? W(0) : sum * weights.inverse_total[lane]);
            }
        }
    }
};
LANE_KERNEL(splat_blend, Blend)

template <class T> struct BlendBackward {
    typedef Wide<T> W;
    W *grad_sums1, *grad_sums2;
    const T* grad;
    Mix<W> mix;

    DEVICE void operator()(const Run& run) const {
        typename Mix<W>::Weights weights;
        mix.weigh(run, weights);
        const int channels = int(mix.shape.channels);
        W dots[2][LANES];  // The gradient, over the total, dotted with each direction's colour.
        FOR_LANES(lane, run) dots[0][lane] = dots[1][lane] = 0;
        for (int channel = 0; channel < channels; ++channel) {
            const T* grads = grad + mix.colour_at(run, channel);
            CUDA_UNROLL for (int side = 0; side < 2; ++side) {
                const W* p = mix.sums(side) + mix.at(run, channel);
                W* grad_p = (side ? grad_sums2 : grad_sums1) + mix.at(run, channel);
                FOR_LANES(lane, run) {
                    const W scaled = W(grads[lane]) * weights.inverse_total[lane] * weights.colour_scale[side][lane];
                    dots[side][lane] += scaled * p[lane];
                    grad_p[lane] = scaled * weights.omega[side][lane];
                }
            }
        }
        CUDA_UNROLL for (int side = 0; side < 2; ++side) {
            const W *r = mix.sums(side) + mix.at(run, channels + 1), gain = mix.gain(side), small = W(mix.epsilon);
            W *grad_q = (side ? grad_sums2 : grad_sums1) + mix.at(run, channels), *grad_r = grad_q + mix.shape.plane();
            FOR_LANES(lane, run) {
                // Written as a difference of colours, which does not cancel where one direction has all the weight.
                const W lead = (dots[side][lane] - dots[1 - side][lane]) * weights.omega[1 - side][lane];
                const W grad_ratio =
                    (lead + dots[side][lane] * small) * weights.inverse_total[lane] / (r[lane] + small);
                const W omega = weights.omega[side][lane];
                grad_q[lane] = grad_ratio * gain - dots[side][lane] * omega * weights.colour_scale[side][lane];
                grad_r[lane] = -grad_ratio * omega;
            }
        }
    }
};
LANE_KERNEL(splat_blend_backward, BlendBackward)

// Gathers from the footprint. It writes the flow's gradient, and adds to the own image's unless that is null.
template <class T> struct SplatBackward {
    typedef Wide<T> W;
    W *grad_roots, *grad_flow, *grad_own;
    const W *grad_sums, *roots;
    Footprint<W> footprint;
    Match<T> match;

    DEVICE void operator()(const Run& run) const {
        const Landing<W> landing = match.land(run, W(footprint.time));
        const int channels = int(match.shape.channels);
        const W* root = roots + match.at(run, 1, 0);
        W shapes[16][LANES], grad_confidence[LANES], grad_x[LANES], grad_y[LANES];
        CUDA_UNROLL for (int tap = 0; tap < 16; ++tap)
            footprint.roots(run, landing, tap / 4 - 1, tap % 4 - 1, shapes[tap]);
        FOR_LANES(lane, run) grad_confidence[lane] = grad_x[lane] = grad_y[lane] = 0;
        for (int plane = 0; plane < channels + 2; ++plane) {
            const W* grads = grad_sums + (run.z * (channels + 2) + plane) * match.shape.plane();
            W values[LANES], found[LANES], grad_value[LANES];
            payload(run, match, roots, plane, values);
            FOR_LANES(lane, run) grad_value[lane] = 0;
            CUDA_UNROLL for (int tap = 0; tap < 16; ++tap) {
                landing.gather(grads, tap / 4 - 1, tap % 4 - 1, found);
                FOR_LANES(lane, run) {
                    const W pull = found[lane] * shapes[tap][lane];
                    grad_value[lane] += pull * shapes[tap][lane];
                    grad_x[lane] += pull * values[lane] * (W(tap % 4 - 1) - landing.alpha[lane]);
                    grad_y[lane] += pull * values[lane] * (W(tap / 4 - 1) - landing.beta[lane]);
                }
            }
            FOR_LANES(lane, run) grad_value[lane] = landing.valid[lane] ? grad_value[lane] : W(0);
            if (plane == channels)
                FOR_LANES(lane, run) grad_confidence[lane] += grad_value[lane];
            if (plane >= channels) continue;
            const int colour = match.at(run, channels, plane);
            FOR_LANES(lane, run) grad_confidence[lane] += grad_value[lane] * W(match.own[colour + lane]);
            if (grad_own)
                FOR_LANES(lane, run) grad_own[colour + lane] += grad_value[lane] * root[lane] * root[lane];
        }
        const W scale = 4 * footprint.curvature() * W(footprint.time);
        W *grad_root = grad_roots + match.at(run, 1, 0), *grad_u = grad_flow + match.at(run, 2, 0);
        W* grad_v = grad_u + match.shape.plane();
        FOR_LANES(lane, run) {
            const W u = scale * grad_x[lane], v = scale * grad_y[lane];
            grad_root[lane] = 2 * root[lane] * grad_confidence[lane];
            grad_u[lane] = landing.valid[lane] ? u : W(0);
            grad_v[lane] = landing.valid[lane] ? v : W(0);
        }
    }
};
LANE_KERNEL(splat_backward, SplatBackward)

// Adds the confidence's part to the flow's gradient.
template <class T> struct ConfidenceFlowBackward {
    typedef Wide<T> W;
    W* grad_flow;
    const W* grad_roots;
    Match<T> match;

    DEVICE void operator()(const Run& run) const {
        const Landing<W> still(run, match.shape), landing = match.land(run, W(1));
        W grad_x[LANES], grad_y[LANES];
        FOR_LANES(lane, run) grad_x[lane] = grad_y[lane] = 0;
        for (int channel = 0; channel < int(match.shape.channels); ++channel) {
            typename Match<T>::Windows windows;
            match.read(run, still, landing, channel, windows);
            CUDA_UNROLL for (int tap = 0; tap < 9; ++tap)
                FOR_LANES(lane, run) {
                    const int m = tap / 3, n = tap % 3;
                    const W a = windows.other[m][n][lane], b = windows.other[m][n + 1][lane];
                    const W c = windows.other[m + 1][n][lane], d = windows.other[m + 1][n + 1][lane];
                    const W sign = windows.sign(landing, m, n, lane), alpha = landing.alpha[lane],
                            beta = landing.beta[lane];
                    grad_x[lane] += sign * ((1 - beta) * (b - a) + beta * (d - c));
                    grad_y[lane] += sign * ((1 - alpha) * (c - a) + alpha * (d - b));
                }
        }
        const W *grad_root = grad_roots + match.at(run, 1, 0), gain = match.gain();
        W *grad_u = grad_flow + match.at(run, 2, 0), *grad_v = grad_u + match.shape.plane();
        FOR_LANES(lane, run) {
            // In the last column x1 = x0, so the two windows that are mixed coincide. Likewise in the last row.
            const W u = gain * grad_root[lane] * grad_x[lane], v = gain * grad_root[lane] * grad_y[lane];
            grad_u[lane] += landing.valid[lane] & (landing.x0[lane] < landing.width - 1) ? u : W(0);
            grad_v[lane] += landing.valid[lane] & (landing.y0[lane] < landing.height - 1) ? v : W(0);
        }
    }
};
LANE_KERNEL(splat_confidence_flow_backward, ConfidenceFlowBackward)

// Adds the confidence's part to the gradient of the own image, or of the other one.
template <class T> struct ConfidenceImageBackward {
    typedef Wide<T> W;
    Sums<W> grad_image;
    int64 is_own;
    const W* grad_roots;
    Match<T> match;

    DEVICE void operator()(const Run& run, const Band& band) const {
        if (is_own ? !(band.owns(run.y - 1) || band.owns(run.y) || band.owns(run.y + 1))
                   : !band.is_near(run, match.flow + match.at(run, 2, 1), W(1), 2))
            return;
        const Landing<W> still(run, match.shape), landing = match.land(run, W(1));
        const W *grad_root = grad_roots + match.at(run, 1, 0), gain = match.gain();
        for (int channel = 0; channel < int(match.shape.channels); ++channel) {
            typename Match<T>::Windows windows;
            match.read(run, still, landing, channel, windows);
            const int plane = match.plane_of(run, channel);
            W terms[LANES], patch[4][4][LANES];
            CUDA_UNROLL for (int tap = 0; tap < 16; ++tap)
                FOR_LANES(lane, run) patch[tap / 4][tap % 4][lane] = 0;
            CUDA_UNROLL for (int tap = 0; tap < 9; ++tap) {
                const int m = tap / 3, n = tap % 3;
                FOR_LANES(lane, run) {
                    const W term = -gain * grad_root[lane] * windows.sign(landing, m, n, lane);
                    terms[lane] = landing.valid[lane] ? term : W(0);
                }
                if (is_own) {
                    still.scatter(grad_image, plane, band, m - 1, n - 1, terms);
                    continue;
                }
                FOR_LANES(lane, run) {
                    const W alpha = landing.alpha[lane], beta = landing.beta[lane];
                    patch[m][n][lane] -= terms[lane] * (1 - alpha) * (1 - beta);
                    patch[m][n + 1][lane] -= terms[lane] * alpha * (1 - beta);
                    patch[m + 1][n][lane] -= terms[lane] * (1 - alpha) * beta;
                    patch[m + 1][n + 1][lane] -= terms[lane] * alpha * beta;
                }
            }
            if (is_own) continue;
            CUDA_UNROLL for (int tap = 0; tap < 16; ++tap)
                landing.scatter(grad_image, plane, band, tap / 4 - 1, tap % 4 - 1, patch[tap / 4][tap % 4]);
        }
    }
};
SCATTER_KERNEL(splat_confidence_image_backward, ConfidenceImageBackward)
