// The warps of warp.cpp through windows and bins, which pay off over many channels. Sums are float32.
//
// Python defines HAS_FILTER, a FILTER_SIZE of at most 4, and GROUP: how many channels a warp gathers at once.
#include "common/bins.h"
#include "warps/warp.h"
#include "common/window.h"

static_assert(THREAD_ROWS == 1, "a thread has one landing");

// Where the filter lies among the 4x4 taps of a window or a patch.
constexpr int FIRST = 2 - FILTER_SIZE / 2, LAST = FIRST + FILTER_SIZE - 1;
#define FOR_TAPS(j, i) UNROLL for (int j = 0; j < FILTER_SIZE; ++j) UNROLL for (int i = 0; i < FILTER_SIZE; ++i)

// Calls step(channel, present, read) for four channels at a time, while the next four are on their way.
template <class T, class Step>
DEVICE void walk_channels(const Warp<T, HAS_FILTER>& warp, const Run& run, const Landing<float>& landing, Step step) {
    constexpr int COPIES = WINDOW_CELLS / TILE_THREADS;
    __shared__ Window<4>::Shared shared;
    const Window<4> window(shared, warp.shape, [&](int) { return landing; });
    const int channels = warp.channels();
    const auto from = [&](int channel) {
        const Planes<const T, 4> planes(warp.image, run.z * channels + channel, warp.shape.plane());
        return [planes, present = channels - channel](int pixel, float* values) {
            planes.each(pixel, [&](int c, const T* address) { values[c] = c < present ? float(*address) : 0; });
        };
    };

    Window<4>::Copy copies[COPIES];
    float fetched[COPIES][4] = {};
    const auto each_copy = [&](auto use) {
        UNROLL for (int i = 0; i < COPIES; ++i)
            if (i * TILE_THREADS + tile_thread() < window.copies) use(copies[i], fetched[i]);
    };
    UNROLL for (int i = 0; i < COPIES; ++i) copies[i] = window.copy(i * TILE_THREADS + tile_thread());
    const auto fetch = [&](int channel) {
        each_copy([source = from(channel)](auto copy, float* values) { source(copy.pixel, values); });
    };
    fetch(0);
    for (int channel = 0; channel < channels; channel += 4) {
        each_copy([&](auto copy, const float* values) { window.put(copy.cell, values); });
        __syncthreads();
        if (channel + 4 < channels) fetch(channel + 4);
        step(channel, channels - channel, [&](auto use) {
            const auto use_tap = [&](int j, int i, const float* values) { use(j - FIRST, i - FIRST, values); };
            window.template read<FIRST, LAST>(landing, from(channel), use_tap);
        });
        __syncthreads();
    }
}

template <class T> struct Forward {
    T* result;
    Warp<T, HAS_FILTER> warp;

    DEVICE void operator()() const {
        const TilePixels pixels(blockIdx.x, warp.shape);
        const Run run = pixels.run(0);
        const Landing<float> landing = warp.land(run);
        float weights[FILTER_SIZE][FILTER_SIZE];
        FOR_TAPS(j, i) warp.weigh(run, landing, j, i, &weights[j][i]);
        walk_channels(warp, run, landing, [&](int channel, int present, auto read) {
            const uint32 first = warp.at(run, warp.channels(), channel), plane = warp.shape.plane();
            float sums[4] = {};
            if (landing.valid[0]) {
                read([&](int j, int i, const float* values) {
                    UNROLL for (int c = 0; c < 4; ++c) sums[c] += weights[j][i] * values[c];
                });
            } else if (HAS_FILTER) {
                UNROLL for (int c = 0; c < 4; ++c)
                    if (c < present) sums[c] = warp.image[first + c * plane];
            }
            UNROLL for (int c = 0; c < 4; ++c)
                if (pixels.exists(0) && c < present) result[first + c * plane] = sums[c];
        });
    }
};
BLOCK_KERNEL(warp_forward, Forward, TILE_THREADS, 3)

// The gradients of the flow and the filter. Either may be null.
template <class T> struct Backward {
    WarpGradients<T, HAS_FILTER> gradients;

    DEVICE void operator()() const {
        const Warp<T, HAS_FILTER>& warp = gradients.warp;
        const TilePixels pixels(blockIdx.x, warp.shape);
        const Run run = pixels.run(0);
        const Landing<float> landing = warp.land(run);
        float dots[FILTER_SIZE * FILTER_SIZE][LANES] = {}, coming[4];
        const auto look_ahead = [&](int channel) {
            UNROLL for (int c = 0; c < 4; ++c) {
                const uint32 at = warp.at(run, warp.channels(), channel + c);
                coming[c] = channel + c < warp.channels() ? float(gradients.grad[at]) : 0;
            }
        };
        look_ahead(0);
        walk_channels(warp, run, landing, [&](int channel, int, auto read) {
            const float grads[4] = {coming[0], coming[1], coming[2], coming[3]};
            look_ahead(channel + 4);
            if (!landing.valid[0]) return;
            read([&](int j, int i, const float* values) {
                UNROLL for (int c = 0; c < 4; ++c) dots[j * FILTER_SIZE + i][0] += grads[c] * values[c];
            });
        });
        if (!pixels.exists(0)) return;
        gradients.write(run, landing, [&](int, float (*found)[LANES]) {
            FOR_TAPS(j, i) found[j * FILTER_SIZE + i][0] = dots[j * FILTER_SIZE + i][0];
        });
    }
};
BLOCK_KERNEL(warp_backward, Backward, TILE_THREADS, 3)

// A filtered pixel that does not land keeps its own colour, so it is binned under itself.
DEVICE Cell cell_of(Cell place, const Landing<float>& landing) {
    return landing.valid[0] ? Cell{landing.x0[0], landing.y0[0]} : place;
}

template <class T> struct BinSources {
    Bins bins;
    Warp<T, HAS_FILTER> warp;

    DEVICE void operator()(const Run& run) const {
        const Landing<float> landing = warp.land(run);
        const Cell cell = cell_of({run.x, run.y}, landing);
        if (HAS_FILTER || landing.valid[0]) bins.insert(run.z, cell, bins.take_rank(run.z, cell), run);
    }
};
LANE_KERNEL(warp_bin_sources, BinSources)

template <class T> struct ImageBackward {
    float* grad_image;
    const T* grad;
    Bins bins;
    Warp<T, HAS_FILTER> warp;

    struct Rule : PlainRule {
        static constexpr int PLANES = GROUP, TAPS = FILTER_SIZE * FILTER_SIZE;
        const ImageBackward& step;
        int item, group;

        struct Source {
            float flow[2], grads[GROUP], filter[TAPS];
        };

        // A last group that would be short starts earlier.
        DEVICE int channel() const { return lesser(group * GROUP, step.warp.channels() - GROUP); }
        DEVICE int repeated_planes() const { return group * GROUP - channel(); }
        template <class Value> DEVICE Planes<Value, GROUP> channels_of(Value* tensor) const {
            return {tensor, item * step.warp.channels() + channel(), step.warp.shape.plane()};
        }
        DEVICE int list() const { return item; }
        DEVICE auto sums() const { return channels_of(step.grad_image); }

        DEVICE Source load(int pixel) const {
            const Warp<T, HAS_FILTER>& warp = step.warp;
            Source source;
            Planes<const float, 2>(warp.flow, item * 2, warp.shape.plane())(pixel, source.flow);
            channels_of(step.grad)(pixel, source.grads);
            if (HAS_FILTER) Planes<const T, TAPS>(warp.filter, item * TAPS, warp.shape.plane())(pixel, source.filter);
            return source;
        }
        DEVICE Landing<float> land(const Source& source, Cell place) const {
            return step.warp.land(Run{place.x, place.y, item, 1}, source.flow, source.flow + 1);
        }
        DEVICE Cell cell(const Source& source, Cell place) const { return cell_of(place, land(source, place)); }
        DEVICE void add(const Source& source, Cell place, Cell, float (*patch)[4][GROUP]) const {
            const Landing<float> landing = land(source, place);
            // Selects, because a branch would make the filter's loads wait for the flow's.
            const bool valid = landing.valid[0];
            float grads[GROUP];
            FOR_GROUP(c) grads[c] = valid ? source.grads[c] : 0;
            FOR_TAPS(j, i) {
                const float share = step.warp.share(j, landing.beta[0]) * step.warp.share(i, landing.alpha[0]);
                const float weight = !HAS_FILTER ? share : valid ? share * source.filter[j * FILTER_SIZE + i] : 0;
                FOR_GROUP(c) patch[FIRST + j][FIRST + i][c] += weight * grads[c];
            }
            if (!valid) FOR_GROUP(c) patch[1][1][c] += source.grads[c];
        }
    };

    DEVICE int groups() const { return (warp.channels() + GROUP - 1) / GROUP; }
    DEVICE auto rules() const {
        return [this](int item, int group) { return Rule{{}, *this, item, group}; };
    }
    DEVICE void gather() const { gather_bins(bins, groups(), rules()); }
    DEVICE void scatter() const { scatter_leftovers(bins, groups(), rules()); }
};
BINNED_KERNELS(warp_image_backward, ImageBackward, 2)
