// Where the pixels of a run land, and reads and writes at whole-pixel offsets from there.
#pragma once

#include "lanes.h"
#include "sums.h"

template <class W> struct Landing {
    int x0[LANES], y0[LANES], valid[LANES];  // A pixel that is not valid lands on (0, 0), so reading is always safe.
    W alpha[LANES], beta[LANES];
    int count, height, width;

    // Lands at scale * flow, where `accepts(x, y, u, v)`. `flow` points at the run's first u.
    template <class Rule> DEVICE Landing(const Run& run, const Shape& shape, const W* flow, W scale, Rule accepts)
        : count(run.count), height(int(shape.height)), width(int(shape.width)) {
        const W* flow_v = flow + shape.plane();
        FOR_LANES(lane, run) {
            const W u = scale * flow[lane], v = scale * flow_v[lane];
            const W x = W(run.x + lane) + u, y = W(run.y) + v;
            const bool accepted = accepts(x, y, u, v);
            const W safe_x = accepted ? x : W(0), safe_y = accepted ? y : W(0);
            valid[lane] = accepted;
            x0[lane] = int(safe_x), y0[lane] = int(safe_y);
            alpha[lane] = safe_x - W(int(safe_x)), beta[lane] = safe_y - W(int(safe_y));
        }
        find_straight_blocks();
    }

    // Every pixel stays where it is.
    DEVICE Landing(const Run& run, const Shape& shape)
        : count(run.count), height(int(shape.height)), width(int(shape.width)) {
        FOR_LANES(lane, run) x0[lane] = run.x + lane, y0[lane] = run.y, valid[lane] = 1, alpha[lane] = beta[lane] = 0;
        find_straight_blocks();
    }

    DEVICE int row(int lane, int down) const { return clamp(y0[lane] + down, 0, height - 1); }
    DEVICE int index(int lane, int down, int right) const {
        return row(lane, down) * width + clamp(x0[lane] + right, 0, width - 1);
    }

#ifdef __CUDACC_RTC__
    DEVICE void find_straight_blocks() {}

    template <class T> DEVICE void gather(const T* plane, int down, int right, W* values) const {
        values[0] = W(plane[index(0, down, right)]);
    }

    DEVICE void scatter(const Sums<W>& sums, int plane, Band, int down, int right, const W* terms) const {
        if (valid[0]) sums.add(plane + index(0, down, right), terms[0]);
    }
#else
    // Where flow is smooth, a block of neighbours lands side by side, and one vector load or store serves them all.
    static constexpr int BLOCK = 8;
    bool straight[LANES / BLOCK];

    DEVICE void find_straight_blocks() {
        for (int lane = count; lane % BLOCK; ++lane) x0[lane] = y0[lane] = valid[lane] = 0;
        for (int first = 0; first < count; first += BLOCK) {
            int bent = 0;

#pragma omp simd reduction(| : bent)
            for (int step = 0; step < BLOCK; ++step)
                bent |=
                    (x0[first + step] - step - x0[first]) | (y0[first + step] - y0[first]) | (valid[first + step] - 1);
            straight[first / BLOCK] = !bent;
        }
    }

    DEVICE bool is_contiguous(int first, int right) const {
        return straight[first / BLOCK] && x0[first] + right >= 0 && x0[first] + right + BLOCK <= width;
    }

    DEVICE void gather(const W* plane, int down, int right, W* values) const {
        for (int first = 0; first < count; first += BLOCK) {
            if (is_contiguous(first, right)) {
                const W* source = plane + row(first, down) * width + x0[first] + right;
                FOR_LANES_BETWEEN(step, 0, BLOCK) values[first + step] = source[step];
            } else {
                FOR_LANES_BETWEEN(step, 0, BLOCK) values[first + step] = plane[index(first + step, down, right)];
            }
        }
    }

    DEVICE void scatter(const Sums<W>& sums, int plane, Band band, int down, int right, const W* terms) const {
        for (int first = 0; first < count; first += BLOCK) {
            if (!is_contiguous(first, right)) {
                int targets[BLOCK];
                FOR_LANES_BETWEEN(step, 0, BLOCK) {
                    const int lane = first + step, target_row = row(lane, down), target = index(lane, down, right);
                    targets[step] = valid[lane] & (band.begin <= target_row) & (target_row < band.end) ? target : -1;
                }
                for (int step = 0; step < BLOCK; ++step)
                    if (targets[step] >= 0) sums.values[plane + targets[step]] += terms[first + step];
            } else if (band.owns(row(first, down))) {
                W* target = sums.values + plane + row(first, down) * width + x0[first] + right;
                FOR_LANES_BETWEEN(step, 0, BLOCK) target[step] += terms[first + step];
            }
        }
    }
#endif
};

// The usual rule for a Landing. NaN fails every comparison.
template <class W> struct Inside {
    W last_x, last_y;
    DEVICE Inside(const Shape& shape) : last_x(W(int(shape.width) - 1)), last_y(W(int(shape.height) - 1)) {}
    DEVICE bool operator()(W x, W y, W, W) const { return (x >= 0) & (x <= last_x) & (y >= 0) & (y <= last_y); }
};
