// What training adds to the full-size kernels: batches, the drafts, and gradients. Nothing here scatters, so the
// gradients are the same on every run.
#pragma once

#include "rendering/finish.h"
#include "rendering/quads.h"

DEVICE float dot4(Float4 a, Float4 b) { return dot3(a, b) + a[3] * b[3]; }
DEVICE float share_slope(float mask_logit, float share) { return fabsf(mask_logit) <= 15 ? share * (1 - share) : 0; }

struct Drafting {
    FramePair frames;
    const float* time;
    Paths paths;

    DEVICE Drafting item(int z) const { return {frames.item(z), time + z, paths.item(z)}; }
    DEVICE bool is_quarter() const { return 4 * paths.size.width == frames.size.width; }
};

template <class T> struct DescribeQuads {
    Drafting batch;
    Conditions conditions;
    T *quads, *departures, *holding;

    DEVICE void operator()(int x, int y, int z) const {
        const Drafting from = batch.item(z);
        const QuadInputs own = from.is_quarter() ? describe_quad<4>(from.frames, conditions.item(z), from.paths, x, y, *from.time)
                                                 : describe_quad<2>(from.frames, conditions.item(z), from.paths, x, y, *from.time);
        const int64 quad = from.frames.size.before(z) / 4 + y * (from.frames.size.width / 2) + x;
        store_channels(quads + QUAD_INPUTS * quad, own.warped);
        store_channels(holding + HOLDING_INPUTS * quad, own.holding);
        UNROLL for (int i = 0; i < DEPARTURE_INPUTS; ++i) departures[DEPARTURE_INPUTS * quad + i] = own.departure[i];
    }
};
FUSED_KERNEL(describe_quads, DescribeQuads)

// A bilinear sample with its slopes, which are 0 where the border holds the landing point.
struct Sample {
    Float4 value, slope_x, slope_y;

    DEVICE Sample(const float* frame, Size size, float x, float y) {
        const Bilinear at(size, x, y);
        const Float4 a = pixel(frame, at.corner), b = pixel(frame, at.corner + at.right);
        const Float4 c = pixel(frame, at.corner + at.down), d = pixel(frame, at.corner + at.down + at.right);
        value = at.blend(a, b, c, d);
        slope_x = mix(b - a, d - c, at.along_y) * float(x > 0);
        slope_y = mix(c - a, d - b, at.along_x) * float(y > 0);
    }
};

// Writes the blend, or, given its gradient, the gradient of the paths at full size.
template <class T> struct BlendDraft {
    Drafting batch;
    Planes picture;
    Paths gradient;  // null for the forward pass

    DEVICE void operator()(int x, int y, int z) const {
        const Drafting from = batch.item(z);
        const float t = *from.time;
        const Bilinear coarse = from.is_quarter() ? upsampling<4>(from.paths.size, x, y) : upsampling<2>(from.paths.size, x, y);
        const Float4 flow = flows(coarse.four(from.paths.velocities), t);
        const float mask_logit = coarse.one(from.paths.mask_logit), share = second_frame_share(mask_logit, t);
        const Sample first(from.frames.first, from.frames.size, x + flow[0], y + flow[1]);
        const Sample second(from.frames.second, from.frames.size, x + flow[2], y + flow[3]);
        if (!gradient.velocities) return picture.write(x, y, z, mix(first.value, second.value, share));
        const Float4 g = picture.read(x, y, z), g0 = g * (1 - share), g1 = g * share;
        const Float4 of_flow = {dot4(g0, first.slope_x), dot4(g0, first.slope_y), dot4(g1, second.slope_x), dot4(g1, second.slope_y)};
        gradient.item(z).write(x, y, flows(of_flow, t), dot4(g, second.value - first.value) * share_slope(mask_logit, share));
    }
};
FUSED_KERNEL(blend_draft, BlendDraft)

// The gradient of an axis filter's flow, sharpening and blur, from that of its taps.
DEVICE Float4 axis_gradient(const AxisFilter& axis, Float4 of_taps) {
    const float lobe = axis.a * axis.b;
    const Float4 slope = Float4{0, -1, 1, 0} + axis.lobes() * (axis.b - axis.a) + Float4{0.5f, -1.5f, 1.5f, -0.5f} * lobe +
                         Float4{-1, 3, -3, 1} * axis.blur;
    return Float4{axis.is_free ? dot4(of_taps, slope) : 0, lobe * dot4(of_taps, Float4{-1, 1, 1, -1}),
                  dot4(of_taps, axis.blur_taps()), 0};
}

// The gradient of a filter's u, v, sharpening and blur, from that of its result.
DEVICE Float4 filter_gradient(const AdaptiveFilter& filter, Float4 g) {
    const Float4 taps = filter.across.taps(), row_taps = filter.down.taps();
    Float4 of_taps = {}, of_row_taps = {}, p[4];
    UNROLL for (int j = 0; j < 4; ++j) {
        filter.load_row(p, j);
        const Float4 effects = {dot4(g, p[0]), dot4(g, p[1]), dot4(g, p[2]), dot4(g, p[3])};
        of_taps = of_taps + effects * row_taps[j];
        of_row_taps[j] = dot4(effects, taps);
    }
    const Float4 across = axis_gradient(filter.across, of_taps), down = axis_gradient(filter.down, of_row_taps);
    return Float4{across[0], down[0], across[1] + down[1], across[2] + down[2]};
}

template <class T> struct FinishGradient {
    Synthesis<T> from;
    Planes of_result;
    Paths of_paths;  // at full size
    // In the prediction's layout. Each pixel has its own gradient of the quad's four settings, which Python sums.
    float *of_prediction, *of_settings;

    DEVICE void operator()(int x, int y, int z) const {
        const Recipe<T> recipe(from.item(z), x, y);
        const Float4 g = of_result.read(x, y, z) * float(!recipe.is_still());
        const AdaptiveFilter filter0 = recipe.filter(0), filter1 = recipe.filter(1);
        const Float4 warped0 = filter0.apply(), warped1 = filter1.apply();
        const float share = second_frame_share(recipe.mask_logit(), recipe.t), urge = recipe.urge();
        const Float4 moved = mix(warped0, warped1, share) + recipe.residual();

        const Stay stay = recipe.stay();
        const float of_urge = urge <= 1 ? dot4(g, stay.held - moved) * stay.allowed : 0;
        const Float4 of_moved = g * (1 - stay.share(urge)), of_colour = of_moved * (recipe.midway / 32);
        const float of_mask_logit = dot4(of_moved, warped1 - warped0) * share_slope(recipe.mask_logit(), share);
        const Float4 of0 = filter_gradient(filter0, of_moved * (1 - share)), of1 = filter_gradient(filter1, of_moved * share);
        const Float4 of_velocities = flows(Float4{of0[0], of0[1], of1[0], of1[1]}, recipe.t);

        of_paths.item(z).write(x, y, of_velocities, of_mask_logit);
        const int64 place = from.frames.size.before(z) + finer_cell(from.frames.size, x, y);
        float of_own[PIXEL_OUTPUTS] = {};
        UNROLL for (int i = 0; i < 2; ++i) of_own[VELOCITY_AT + i] = (of_velocities[i] + of_velocities[2 + i]) / 2;
        of_own[MASK_AT] = of_mask_logit;
        put3(of_own + COLOUR_AT, of_colour);
        of_own[STAYING_AT] = of_urge * 2 * urge * (1 - urge / 1.05f);
        store_channels(of_prediction + PIXEL_OUTPUTS * place, of_own);
        store(of_settings + 4 * place, Float4{of0[2], of0[3] * recipe.midway, of1[2], of1[3] * recipe.midway} * 0.125f);
    }
};
FUSED_KERNEL(finish_gradient, FinishGradient)
FUSED_KERNEL(finish_batch, Finish)

// The transpose of upsampling: each cell collects from the pixels that read it.
template <class T> struct CollectGradient {
    Paths full, coarse;

    static DEVICE float weight(int pixel, int cell, int factor, int cells) {
        return 1 - fabsf(clamp((pixel + 0.5f) / factor - 0.5f, 0.0f, float(cells - 1)) - cell);
    }

    DEVICE void operator()(int x, int y, int z) const {
        const Paths source = full.item(z);
        const int columns = int(coarse.size.width), rows = int(coarse.size.height), factor = int(full.size.width) / columns;
        const int left = greater(factor * x - factor / 2, 0), right = lesser(factor * x + 3 * factor / 2, factor * columns);
        const int top = greater(factor * y - factor / 2, 0), bottom = lesser(factor * y + 3 * factor / 2, factor * rows);
        Float4 velocities = {};
        float mask_logit = 0;
        for (int row = top; row < bottom; ++row)
            for (int column = left; column < right; ++column) {
                const float share = weight(row, y, factor, rows) * weight(column, x, factor, columns);
                velocities = velocities + source.at(column, row) * share;
                mask_logit += source.mask_logit[source.size.at(column, row)] * share;
            }
        coarse.item(z).write(x, y, velocities, mask_logit);
    }
};
FUSED_KERNEL(collect_gradient, CollectGradient)
