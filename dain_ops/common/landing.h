// Where the pixels of a run land, and reads and writes at whole-pixel offsets from there.
#pragma once

#include "common/lanes.h"
#include "common/sums.h"

template <class W> struct Landing {
    int x0[LANES], y0[LANES], valid[LANES];  // A pixel that is not valid lands on (0, 0), so reading is always safe.
    W alpha[LANES], beta[LANES];
    int count, height, width;

    // Lands at scale * flow, where `accepts(x, y, u, v)`. `flow` points at the run's first u.
    template <class Rule> DEVICE Landing(const Run& run, const Shape& shape, const W* flow, W scale, Rule accepts)
        : Landing(run, shape, flow, flow + shape.plane(), scale, accepts) {}

    template <class Rule>
    DEVICE Landing(const Run& run, const Shape& shape, const W* flow_u, const W* flow_v, W scale, Rule accepts)
        : count(run.count), height(int(shape.height)), width(int(shape.width)) {
        FOR_LANES(lane, run) {
            const W u = scale * flow_u[lane], v = scale * flow_v[lane];
            const W x = W(run.x + lane) + u, y = W(run.y) + v;
            const bool accepted = accepts(x, y, u, v);
            const W safe_x = accepted ? x : W(0), safe_y = accepted ? y : W(0);
            valid[lane] = accepted;
            x0[lane] = int(safe_x), y0[lane] = int(safe_y);
            alpha[lane] = safe_x - W(int(safe_x)), beta[lane] = safe_y - W(int(safe_y));
        }
        survey();
    }

    // Every pixel stays where it is.
    DEVICE Landing(const Run& run, const Shape& shape)
        : count(run.count), height(int(shape.height)), width(int(shape.width)) {
        FOR_LANES(lane, run) x0[lane] = run.x + lane, y0[lane] = run.y, valid[lane] = 1, alpha[lane] = beta[lane] = 0;
        survey();
    }

    DEVICE int row(int lane, int down) const { return clamp(y0[lane] + down, 0, height - 1); }
    DEVICE int index(int lane, int down, int right) const {
        return row(lane, down) * width + clamp(x0[lane] + right, 0, width - 1);
    }

#ifdef __CUDACC_RTC__
    DEVICE void survey() {}

    template <class T> DEVICE void gather(const T* plane, int down, int right, W* values) const {
        values[0] = W(plane[index(0, down, right)]);
    }

    DEVICE void scatter(const Sums<W>& sums, int plane, Band, int down, int right, const W* terms) const {
        if (valid[0]) sums.add(plane + index(0, down, right), terms[0]);
    }
#else
    // Lanes go in blocks. Away from the borders a block needs no clamping, and where the flow is smooth it is also
    // straight: its pixels land side by side, and one vector load or store serves them all.
    static constexpr int BLOCK = 8;
    struct Block {
        int margin;  // The least distance to a border, or -1 if any lane is not valid.
        int top, bottom, straight;
    } blocks[LANES / BLOCK];
    int origin[LANES];

    DEVICE void survey() {
        int margins[LANES];
        FOR_LANES_BETWEEN(lane, 0, count) {
            const int x = x0[lane], y = y0[lane], margin = lesser(lesser(x, width - 1 - x), lesser(y, height - 1 - y));
            origin[lane] = y * width + x, margins[lane] = valid[lane] ? margin : -1;
        }
        for (int lane = count; lane % BLOCK; ++lane) origin[lane] = y0[lane] = 0, margins[lane] = -1;
        for (int first = 0; first < count; first += BLOCK) {
            int margin = width, top = height, bottom = 0, bent = 0;
            for (int lane = first; lane < first + BLOCK; ++lane) {
                margin = lesser(margin, margins[lane]), top = lesser(top, y0[lane]), bottom = greater(bottom, y0[lane]);
                bent |= origin[lane] - origin[first] - (lane - first);
            }
            blocks[first / BLOCK] = {margin, top, bottom, !bent};
        }
    }

    DEVICE static int reach(int down, int right) { return greater(greater(down, -down), greater(right, -right)); }

    DEVICE void gather(const W* plane, int down, int right, W* values) const {
        const int needed = reach(down, right), end = count;
        const int64 shift = int64(down) * width + right;
        const Block* block = blocks;
        for (int64 first = 0; first < end; first += BLOCK, ++block) {
            if (__builtin_expect(block->margin < needed, 0)) {
                gather_clamped(plane, down, right, values, int(first));
            } else if (block->straight) {
                const W* source = plane + shift + origin[first];
                FOR_LANES_BETWEEN(step, 0, BLOCK) values[first + step] = source[step];
            } else {
                UNROLL for (int step = 0; step < BLOCK; ++step)
                    values[first + step] = plane[shift + origin[first + step]];
            }
        }
    }

    // Every path adds the same terms in lane order, so the bits do not depend on where the bands end.
    DEVICE void scatter(const Sums<W>& sums, int plane, Band band, int down, int right, const W* terms) const {
        const int needed = reach(down, right), end = count;
        const int64 shift = plane + int64(down) * width + right;
        const Block* block = blocks;
        for (int64 first = 0; first < end; first += BLOCK, ++block) {
            const bool is_owned = (band.begin <= block->top + down) & (block->bottom + down < band.end);
            if (__builtin_expect((block->margin < needed) | !is_owned, 0)) {
                scatter_clamped(sums.values + plane, band, down, right, terms, int(first));
            } else if (block->straight) {
                W* target = sums.values + shift + origin[first];
                FOR_LANES_BETWEEN(step, 0, BLOCK) target[step] += terms[first + step];
            } else {
                UNROLL for (int step = 0; step < BLOCK; ++step)
                    sums.values[shift + origin[first + step]] += terms[first + step];
            }
        }
    }

    DEVICE void gather_clamped(const W* plane, int down, int right, W* values, int first) const {
        for (int lane = first; lane < lesser(first + BLOCK, count); ++lane)
            values[lane] = plane[index(lane, down, right)];
    }

    DEVICE void scatter_clamped(W* plane, Band band, int down, int right, const W* terms, int first) const {
        for (int lane = first; lane < lesser(first + BLOCK, count); ++lane)
            if (valid[lane] && band.owns(row(lane, down))) plane[index(lane, down, right)] += terms[lane];
    }
#endif
};

// The usual rule for a Landing. NaN fails every comparison.
template <class W> struct Inside {
    W last_x, last_y;
    DEVICE Inside(const Shape& shape) : last_x(W(int(shape.width) - 1)), last_y(W(int(shape.height) - 1)) {}
    DEVICE bool operator()(W x, W y, W, W) const { return (x >= 0) & (x <= last_x) & (y >= 0) & (y <= last_y); }
};
