// The last kernel (pixels.py). It upsamples the paths, filters both frames and blends them, so neither the full-size
// flow nor the 4x4 filters are ever stored.
#pragma once

#include "common/filters.h"
#include "rendering/quads.h"
#ifndef __CUDACC_RTC__
#include "rendering/wide_filters.h"
#endif

template <class T> struct Synthesis {
    FramePair frames;
    Conditions conditions;
    const uint8* frozen;
    const T* prediction;
    const float* bias;
    const float* time;
    Paths paths;
    int64 holding;

    DEVICE Synthesis item(int z) const {
        const int64 pixels = frames.size.before(z);
        return {frames.item(z), conditions.item(z), frozen + pixels / 8, prediction + PIXEL_OUTPUTS * pixels, bias, time + z, paths.item(z), holding};
    }
};

// What synthesis predicts for one pixel, and the path that this gives it.
struct PixelPrediction {
    float values[PIXEL_OUTPUTS], mask_logit;
    Float4 velocities;

    template <class T> DEVICE PixelPrediction(const T* prediction, const float* bias, Paths paths, int x, int y) {
        load_finer_prediction(values, prediction, bias, Size{2 * paths.size.width, 2 * paths.size.height}, x, y);
        const Bilinear coarse = upsampling<2>(paths.size, x, y);
        const float u = values[VELOCITY_AT], v = values[VELOCITY_AT + 1];
        velocities = coarse.four(paths.velocities) + Float4{u, v, u, v} * 0.5f;
        mask_logit = coarse.one(paths.mask_logit) + values[MASK_AT];
    }
};

DEVICE float urge_to_stay(float logit) { return 1.05f * inverse(1 + exponential(1 - 2 * logit)); }

DEVICE bool is_frozen(const uint8* frozen, Size size, float x, float y) {
    const int column = int(clamp(x + 0.5f, 0.0f, float(int(size.width) - 1)));
    return bit_at(frozen, size.at(column, int(clamp(y + 0.5f, 0.0f, float(int(size.height) - 1)))));
}

DEVICE bool is_certainly_still(const uint8* frozen, Size size, int x, int y, Float4 flow, bool trusts_edges = false) {
    if (!bit_at(frozen, size.at(x, y))) return false;
    const bool seen0 = trusts_edges || size.outside(x + flow[0], y + flow[1]) < 1;
    const bool seen1 = trusts_edges || size.outside(x + flow[2], y + flow[3]) < 1;
    return (seen0 && is_frozen(frozen, size, x + flow[0], y + flow[1])) || (seen1 && is_frozen(frozen, size, x + flow[2], y + flow[3])) ||
           !(seen0 || seen1);
}

template <class Pixels> DEVICE Float4 cross_fade(PairOf<Pixels> frames, int x, int y, float t) {
    return exact_mix(pixel(frames.first, frames.size.at(x, y)), pixel(frames.second, frames.size.at(x, y)), t);
}

// What a pixel that stays put shows, and how far it may stay.
struct Stay {
    Float4 held;
    float allowed;

    template <class Pixels> DEVICE Stay(PairOf<Pixels> frames, Conditions conditions, int x, int y, float t, bool holding) {
        const Unwarped<true> still(frames, conditions.light, conditions.overlay.at(x, y, t), x, y, t);
        const Float4 fade = exact_mix(still.first, still.second, t);
        const float alikeness = alike(still.first, still.second);
        allowed = holding ? 1 : alikeness;
        held = holding ? exact_mix(t <= 0.5f ? still.first : still.second, fade, alikeness) : fade;
    }

    DEVICE float share(float urge) const { return allowed * lesser(urge, 1.0f); }
};

// What one pixel of the result is made from.
template <class T> struct Recipe {
    const Synthesis<T> from;
    const int x, y;
    const PixelPrediction own;
    const float t, midway;
    const Float4 flow;

    DEVICE Recipe(Synthesis<T> from, int x, int y)
        : from(from), x(x), y(y), own(from.prediction, from.bias, from.paths, x, y), t(*from.time), midway(4 * t * (1 - t)),
          flow(flows(own.velocities, t)) {}

    DEVICE bool is_still() const { return is_certainly_still(from.frozen, from.frames.size, x, y, flow); }

    // The four pixels of a quad share their filter settings: each one's last channel holds one of them.
    DEVICE float setting(int i) const {
        const int channel = PIXEL_OUTPUTS * i + SETTING_AT;
        const T* quad = from.prediction + 4 * PIXEL_OUTPUTS * int64(from.paths.size.at(x / 2, y / 2));
        return (float(quad[channel]) + from.bias[channel]) / 8;
    }
    DEVICE AdaptiveFilter filter(int side) const {
        return AdaptiveFilter(side ? from.frames.second : from.frames.first, from.frames.size, x, y, flow[2 * side],
                              flow[2 * side + 1], SHARPENING + setting(2 * side), midway * setting(2 * side + 1));
    }

    DEVICE Float4 blend(float share) const {
        const Light light = from.conditions.light;
#ifndef __CUDACC_RTC__
        const Float4 sharpen = Float4{setting(0), setting(0), setting(2), setting(2)} + SHARPENING;
        const Float4 blur = Float4{setting(1), setting(1), setting(3), setting(3)} * midway;
        if (const WideFilters both(from.frames.size, x, y, flow); both.are_inside() && !light.curves)
            return both.blend(from.frames, sharpen, blur, share);
#endif
        return exact_mix(light.even(filter(0).apply(), 0, t), light.even(filter(1).apply(), 1, t), share);
    }
    DEVICE Float4 residual() const {
        return Float4{own.values[COLOUR_AT], own.values[COLOUR_AT + 1], own.values[COLOUR_AT + 2], 0} * (midway / 32);
    }
    DEVICE float mask_logit() const { return own.mask_logit + from.conditions.in_view_logit(from.frames.size, x, y, flow); }
    DEVICE float urge() const { return urge_to_stay(own.values[STAYING_AT]); }
    DEVICE Stay stay() const { return Stay(from.frames, from.conditions, x, y, t, from.holding); }
};

template <class T> struct Finish {
    Synthesis<T> from;
    Planes result;          // without padding
    const uint8* overlays;  // of one pair, or null in training

    DEVICE void operator()(int x, int y, int z) const {
        const Recipe<T> recipe(from.item(z), x, y);
        if (recipe.is_still() || (overlays && bit_at(overlays, from.frames.size.at(x, y))))
            return result.write(x, y, z, cross_fade(recipe.from.frames, x, y, recipe.t));
        const Stay stay = recipe.stay();
        const Float4 moved = recipe.blend(second_frame_share(recipe.mask_logit(), recipe.t)) + recipe.residual();
        result.write(x, y, z, exact_mix(moved, stay.held, stay.share(recipe.urge())));
    }
};
FUSED_KERNEL(finish, Finish)
