// The flow projections. Each gives a flow and a plane of totals, which is positive except at holes.
// Their tensors are all Wide<T>, but for the images of PhotometricGate.
#include "common/landing.h"

// A kernel of our own, so that the whole forward pass is launches, which shortcuts.py can repeat.
template <class T> struct ProjectionClear {
    Wide<T>* corners;
    Shape shape;

    DEVICE void operator()(const Run& run) const {
        CUDA_UNROLL for (int c = 0; c < 3; ++c) {
            Wide<T>* row = corners + run.start(shape, 3, c);
            FOR_LANES(lane, run) row[lane] = 0;
        }
    }
};
LANE_KERNEL(projection_clear, ProjectionClear)

// A source gives the same terms to a 2x2 block. So it is added to the block's top left pixel alone, which takes a
// quarter of the writes, and ProjectionAverage spreads the sums.
template <class T> struct ProjectionScatter {
    typedef Wide<T> W;
    Sums<W> corners;  // Three planes: u, v and the weight.
    const W* flow;
    const W* weight;  // Null for ones.
    Shape shape;

    DEVICE void operator()(const Run& run, const Band& band) const {
        const int plane = shape.plane();
        const W* source = flow + run.z * 2 * plane + run.pixel(shape);
        if (!band.is_near(run, source + plane, W(1), 1)) return;
        const Landing<W> landing(run, shape, source, W(1), Inside<W>(shape));
        W terms[3][LANES];
        FOR_LANES(lane, run) terms[2][lane] = 1;
        if (weight)
            FOR_LANES(lane, run) terms[2][lane] = weight[run.z * plane + run.pixel(shape) + lane];
        FOR_LANES(lane, run) {
            terms[0][lane] = -terms[2][lane] * source[lane];
            terms[1][lane] = -terms[2][lane] * source[plane + lane];
        }
        CUDA_UNROLL for (int c = 0; c < 3; ++c) landing.scatter(corners, (run.z * 3 + c) * plane, band, 0, 0, terms[c]);
    }
};
SCATTER_KERNEL(projection_scatter, ProjectionScatter)

template <class T> struct ProjectionAverage {
    typedef Wide<T> W;
    W* result;
    W* totals;
    const W* corners;
    Shape shape;

    // A block in the last row folds onto that row, and so counts twice. Likewise in the last column.
    DEVICE W column(const Run& run, W above, W own) const {
        return (run.y ? above : W(0)) + (run.y == int(shape.height) - 1 ? 2 : 1) * own;
    }

    DEVICE void operator()(const Run& run) const {
        const int plane = shape.plane();
        const int pixel = run.pixel(shape), width = int(shape.width);
        W sums[3][LANES];
        CUDA_UNROLL for (int c = 0; c < 3; ++c) {
            const W *row = corners + run.start(shape, 3, c), *above = run.y ? row - width : row;
            FOR_LANES(lane, run)
                sums[c][lane] = (run.x + lane == width - 1 ? 2 : 1) * column(run, above[lane], row[lane]);
        }
        CUDA_UNROLL for (int c = 0; c < 3; ++c) {
            const W *row = corners + run.start(shape, 3, c), *above = run.y ? row - width : row;
            FOR_LANES_BETWEEN(lane, run.x == 0, run.count) sums[c][lane] += column(run, above[lane - 1], row[lane - 1]);
        }
        W *u = result + run.z * 2 * plane + pixel, *v = u + plane, *total = totals + run.z * plane + pixel;
        FOR_LANES(lane, run) {
            const W sum = sums[2][lane], mean_u = sums[0][lane] / sum, mean_v = sums[1][lane] / sum;
            u[lane] = sum > 0 ? mean_u : W(0);
            v[lane] = sum > 0 ? mean_v : W(0);
            total[lane] = sum > 0 ? sum : W(0);
        }
    }
};
LANE_KERNEL(projection_average, ProjectionAverage)

template <class W> DEVICE W reciprocal(W value) { return 1 / value; }
#ifdef __CUDACC_RTC__
// Good to two units in the last place. An exact division would be a quarter of the backward kernel's instructions.
DEVICE float reciprocal(float value) { return __fdividef(1.0f, value); }
#endif

template <class T> struct ProjectionBackward {
    typedef Wide<T> W;
    W* grad_flow;    // May be null.
    W* grad_weight;  // May be null, and then so may the result.
    const W *grad, *flow, *weight, *result, *totals;
    Shape shape;

    DEVICE static void gather_corners(const Landing<W>& landing, const W* plane, W (*values)[LANES]) {
        CUDA_UNROLL for (int corner = 0; corner < 4; ++corner)
            landing.gather(plane, corner / 2, corner % 2, values[corner]);
    }

    DEVICE void operator()(const Run& run) const {
        const int plane = shape.plane(), single = run.z * plane, pair = 2 * single;
        const int pixel = run.pixel(shape);
        const Landing<W> landing(run, shape, flow + pair + pixel, W(1), Inside<W>(shape));
        W weights[LANES], total[4][LANES], grads[2][4][LANES], means[2][4][LANES];
        FOR_LANES(lane, run) weights[lane] = 1;
        if (weight)
            FOR_LANES(lane, run) weights[lane] = weight[single + pixel + lane];
        gather_corners(landing, totals + single, total);
        CUDA_UNROLL for (int c = 0; c < 2; ++c) gather_corners(landing, grad + pair + c * plane, grads[c]);
        if (grad_weight) {
            CUDA_UNROLL for (int c = 0; c < 2; ++c) gather_corners(landing, result + pair + c * plane, means[c]);
        }
        W pulls[2][LANES], drift[LANES];  // The sums over targets of g / N, and of g . (flow + result) / N.
        FOR_LANES(lane, run) pulls[0][lane] = pulls[1][lane] = drift[lane] = 0;
        CUDA_UNROLL for (int corner = 0; corner < 4; ++corner) {
            W inverse[LANES];
            FOR_LANES(lane, run)
                inverse[lane] = reciprocal(total[corner][lane] > 0 ? total[corner][lane] : infinity<W>());
            CUDA_UNROLL for (int c = 0; c < 2; ++c) {
                FOR_LANES(lane, run) pulls[c][lane] += grads[c][corner][lane] * inverse[lane];
                if (!grad_weight) continue;
                const W* own = flow + pair + c * plane + pixel;
                FOR_LANES(lane, run)
                    drift[lane] += grads[c][corner][lane] * inverse[lane] * (means[c][corner][lane] + own[lane]);
            }
        }
        if (grad_weight)
            FOR_LANES(lane, run) {
                const W value = -drift[lane];
                grad_weight[single + pixel + lane] = landing.valid[lane] ? value : W(0);
            }
        if (grad_flow)
            CUDA_UNROLL for (int c = 0; c < 2; ++c)
                FOR_LANES(lane, run) {
                    const W value = -pulls[c][lane] * weights[lane];
                    grad_flow[pair + c * plane + pixel + lane] = landing.valid[lane] ? value : W(0);
                }
    }
};
LANE_KERNEL(projection_backward, ProjectionBackward)

// The weights of WeightedFlowProjection: 1 where twice the flow leads to a like colour, and otherwise 0.
template <class T> struct PhotometricGate {
    typedef Wide<T> W;
    W* gate;
    const W* flow;
    const T *image0, *image1;
    double threshold;
    Shape shape;

    DEVICE void operator()(const Run& run) const {
        const int plane = shape.plane();
        const int pixel = run.pixel(shape), width = int(shape.width), height = int(shape.height);
        const W* source = flow + run.z * 2 * plane + pixel;
        int targets[LANES];
        W errors[LANES];
        FOR_LANES(lane, run) {
            const int x = int(clamp(W(run.x + lane) + 2 * source[lane], W(0), W(width - 1)));
            const int y = int(clamp(W(run.y) + 2 * source[plane + lane], W(0), W(height - 1)));
            targets[lane] = y * width + x, errors[lane] = 0;
        }
        for (int channel = 0; channel < int(shape.channels); channel += GROUP)
            FOR_GROUP(c) {
                const int first = run.plane_start(shape, shape.channels, channel + c);
                const T *own = image0 + first + pixel, *other = image1 + first;
                FOR_LANES(lane, run) errors[lane] += fabs(W(own[lane]) - W(other[targets[lane]]));
            }
        const W channels = W(int(shape.channels)), limit = W(threshold);
        FOR_LANES(lane, run) gate[run.z * plane + pixel + lane] = errors[lane] / channels + W(1e-8) <= limit ? 1 : 0;
    }
};
LANE_KERNEL(photometric_gate, PhotometricGate)

// MinDepthFlowProjection. `winners` holds each target's best source so far, or -1.
template <class T> struct NearestContest {
    typedef Wide<T> W;
    int* winners;
    const W *flow, *weight;
    Shape shape;

    DEVICE void operator()(const Run& run, const Band& band) const {
        const int plane = shape.plane();
        const W *source = flow + run.z * 2 * plane + run.pixel(shape), *weights = weight + run.z * plane;
        if (!band.is_near(run, source + plane, W(1), 1)) return;
        const Landing<W> landing(run, shape, source, W(1), Inside<W>(shape));
        for (int lane = 0; lane < run.count; ++lane) {
            const int pixel = run.pixel(shape) + lane;
            if (landing.valid[lane] && weights[pixel] > 0 && band.owns(landing.y0[lane]))
                challenge(winners + run.z * plane + landing.index(lane, 0, 0), pixel, weights);
        }
    }

    DEVICE static bool beats(int pixel, int holder, const W* weights) {
        return holder < 0 || weights[pixel] > weights[holder] || (weights[pixel] == weights[holder] && pixel < holder);
    }

    DEVICE static void challenge(int* winner, int pixel, const W* weights) {
#ifdef __CUDACC_RTC__
        for (int holder = -1; beats(pixel, holder, weights);) {
            const int found = atomicCAS(winner, holder, pixel);
            if (found == holder) return;
            holder = found;
        }
#else
        if (beats(pixel, *winner, weights)) *winner = pixel;
#endif
    }
};
SCATTER_KERNEL(nearest_contest, NearestContest)

template <class T> struct NearestFlow {
    typedef Wide<T> W;
    W* result;
    W* totals;
    const int* winners;
    const W* flow;
    Shape shape;

    DEVICE void operator()(const Run& run) const {
        const int plane = shape.plane(), single = run.z * plane + run.pixel(shape), pair = single + run.z * plane;
        const W *flow_u = flow + run.z * 2 * plane, *flow_v = flow_u + plane;
        FOR_LANES(lane, run) {
            const int winner = winners[single + lane], source = winner < 0 ? 0 : winner;
            const W u = -flow_u[source], v = -flow_v[source];
            result[pair + lane] = winner < 0 ? W(0) : u;
            result[pair + plane + lane] = winner < 0 ? W(0) : v;
            totals[single + lane] = winner < 0 ? W(0) : W(1);
        }
    }
};
LANE_KERNEL(nearest_flow, NearestFlow)

template <class T> struct NearestBackward {
    typedef Wide<T> W;
    W* grad_flow;
    const W *grad, *flow;
    const int* winners;
    Shape shape;

    DEVICE void operator()(const Run& run) const {
        const int plane = shape.plane(), pair = run.z * 2 * plane;
        const int pixel = run.pixel(shape);
        const Landing<W> landing(run, shape, flow + pair + pixel, W(1), Inside<W>(shape));
        const W *grad_u = grad + pair, *grad_v = grad_u + plane;
        const int* winner = winners + run.z * plane;
        FOR_LANES(lane, run) {
            const int target = landing.index(lane, 0, 0);
            const W u = -grad_u[target], v = -grad_v[target];
            const bool won = winner[target] == pixel + lane;
            grad_flow[pair + pixel + lane] = won ? u : W(0);
            grad_flow[pair + plane + pixel + lane] = won ? v : W(0);
        }
    }
};
LANE_KERNEL(nearest_backward, NearestBackward)
