// The last kernel (pixels.py). It upsamples the paths, filters both frames and blends them, so neither the full-size
// flow nor the 4x4 filters are ever stored.
#pragma once

#include "rendering/blend.h"
#include "stillness/changes.h"

template <class T> struct Synthesis {
    FramePair frames;
    Conditions conditions;
    const uint8* frozen;
    const T* prediction;
    const float* bias;
    const float* time;
    Paths paths;
    int64 holding;
    Region region;  // where there is a prediction

    DEVICE Synthesis item(int z) const {
        const int64 pixels = frames.size.before(z);
        return {frames.item(z), conditions.item(z), frozen + pixels / 8, prediction + PIXEL_OUTPUTS * pixels, bias, time + z, paths.item(z), holding, region};
    }
};

struct PixelPath {
    Float4 velocities;
    float mask_logit;

    static DEVICE PixelPath upsampled(Paths paths, int x, int y) {
        const Bilinear coarse = upsampling<2>(paths.size, x, y);
        return {coarse.four(paths.velocities), coarse.one(paths.mask_logit)};
    }
};

// What synthesis predicts for one pixel, and the path that this gives it.
struct PixelPrediction : PixelPath {
    float values[PIXEL_OUTPUTS] = {};

    template <class T> DEVICE PixelPrediction(PixelPath path, const T* prediction, const float* bias, Size size, int x, int y, bool is_easy)
        : PixelPath(path) {
        values[STAYING_AT] = EASY_STAYING;
        if (is_easy) return;
        load_finer_prediction(values, prediction, bias, size, x, y);
        const float u = values[VELOCITY_AT], v = values[VELOCITY_AT + 1];
        velocities = velocities + Float4{u, v, u, v} * 0.5f, mask_logit += values[MASK_AT];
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

// For a frozen pixel that something may cross (`without_faint_changes`).
template <class Pixels> DEVICE Float4 without_faint_change(Float4 colour, PairOf<Pixels> frames, int x, int y, float t) {
    const Float4 still = cross_fade(frames, x, y, t);
    return exact_mix(colour, still, clamp(2 - change(colour, still) * (1 / float(ALIKE_WITHIN)), 0.0f, 1.0f));
}

// What a pixel that stays put shows, and how far it may stay.
struct Stay {
    Float4 held;
    float allowed;

    template <class Pixels> DEVICE Stay(PairOf<Pixels> frames, Conditions conditions, int x, int y, float t, bool holding) {
        const Colours still = unwarped<true>(frames, conditions.light, conditions.overlay.at(x, y, t), x, y, t);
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
    const bool is_easy;
    const PixelPrediction own;
    const float t, midway;
    const Float4 flow;

    DEVICE Recipe(Synthesis<T> from, int x, int y, PixelPath path, bool is_easy)
        : from(from), x(x), y(y), is_easy(is_easy), own(path, from.prediction, from.bias, from.frames.size, x, y, is_easy), t(*from.time),
          midway(4 * t * (1 - t)), flow(flows(own.velocities, t)) {}
    DEVICE Recipe(Synthesis<T> from, int x, int y) : Recipe(from, x, y, PixelPath::upsampled(from.paths, x, y), !from.region.has(x / 2, y / 2)) {}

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

    DEVICE Float4 sharpen() const { return is_easy ? Float4{} + EASY_SHARPENING : Float4{setting(0), setting(0), setting(2), setting(2)} + SHARPENING; }
    DEVICE Float4 blur() const { return is_easy ? Float4{} : Float4{setting(1), setting(1), setting(3), setting(3)} * midway; }
    DEVICE Float4 residual() const {
        return Float4{own.values[COLOUR_AT], own.values[COLOUR_AT + 1], own.values[COLOUR_AT + 2], 0} * (midway / 32);
    }
    DEVICE float mask_logit() const { return own.mask_logit + from.conditions.in_view_logit(from.frames.size, x, y, flow); }
    DEVICE float urge() const { return urge_to_stay(own.values[STAYING_AT]); }
    DEVICE Stay stay() const { return Stay(from.frames, from.conditions, x, y, t, from.holding); }

    DEVICE Float4 colour(Float4 blend, float its_urge) const {
        if (is_easy) return blend;
        const Stay still = stay();
        return exact_mix(blend + residual(), still.held, still.share(its_urge));
    }
};

template <class T> struct Finish {
    Synthesis<T> from;
    Planes result;          // without padding
    const uint8* overlays;  // of one pair, or null in training

    DEVICE void finish_pixel(int x, int y, int z) const {
        // Both masks are read first, so that their loads overlap the others.
        const Synthesis<T> own = from.item(z);
        const bool is_overlay = overlays && bit_at(overlays, own.frames.size.at(x, y)), is_frozen = bit_at(own.frozen, own.frames.size.at(x, y));
        const Recipe<T> recipe(own, x, y);
        if (is_overlay || (is_frozen && recipe.is_still()))
            return result.write(x, y, z, cross_fade(recipe.from.frames, x, y, recipe.t));
        const float urge = recipe.is_easy ? 0 : recipe.urge();
        const Float4 blend = warp_and_blend(own.frames, own.conditions, x, y, recipe.flow, recipe.sharpen(), recipe.blur(), recipe.own.mask_logit, recipe.t);
        const Float4 colour = recipe.colour(blend, urge);
        result.write(x, y, z, overlays && is_frozen ? without_faint_change(colour, own.frames, x, y, recipe.t) : colour);
    }

#ifdef __CUDACC_RTC__
    DEVICE void operator()(int x, int y, int z) const { finish_pixel(x, y, z); }
#else
    // On a CPU, four pixels share their paths' loads and the lanes of a vector. It returns false if any needs more care.
    template <bool IS_EASY> DEVICE bool finish_run(Synthesis<T> own, int x, int y, int z) const {
        const Size size = own.frames.size;
        const Bilinear at = upsampling<2>(own.paths.size, x, y);
        const Float4 logits = mix(load4(own.paths.mask_logit + at.corner), load4(own.paths.mask_logit + at.corner + at.down), at.along_y);
        const float* velocities = own.paths.velocities + 4 * int64(at.corner);
        Float4 cells[4];
        UNROLL for (int i = 0; i < 4; ++i) cells[i] = mix(load4(velocities + 4 * i), load4(velocities + 4 * (i + at.down)), at.along_y);
        const auto recipe = [&](int i) __attribute__((always_inline)) {
            const int left = (i + 1) / 2;
            const float along = i % 2 ? 0.25f : 0.75f;
            return Recipe<T>(own, x + i, y, {mix(cells[left], cells[left + 1], along), mix(logits[left], logits[left + 1], along)}, IS_EASY);
        };
        const Recipe<T> run[4] = {recipe(0), recipe(1), recipe(2), recipe(3)};
        float shares[4], urges[4];
        UNROLL for (int i = 0; i < 4; ++i) {
            if (!has_all_taps(size, for_both_frames(x + i, y), run[i].flow)) return false;
            shares[i] = run[i].own.mask_logit, urges[i] = run[i].own.values[STAYING_AT];
        }
        const float t = run[0].t;
        EACH_LANE for (int i = 0; i < 4; ++i) shares[i] = second_frame_share(shares[i], t), urges[i] = urge_to_stay(urges[i]);
        UNROLL for (int i = 0; i < 4; ++i) {
            const Colours warped = Taps(for_both_frames(x + i, y) + run[i].flow, run[i].sharpen(), run[i].blur()).apply(own.frames);
            result.write(x + i, y, z, run[i].colour(exact_mix(warped.first, warped.second, shares[i]), urges[i]));
        }
        return true;
    }

    DEVICE void operator()(int x, int y, int z) const {
        static_assert(2 * REGION_TILE % 4 == 0, "a run must lie in one tile");
        if (x % 4 != 0) return;
        const Synthesis<T> own = from.item(z);
        const int byte = own.frames.size.at(x, y) / 8, copied = (own.frozen[byte] | (overlays ? overlays[byte] : 0)) >> x % 8 & 15;
        if (x > 0 && x + 8 <= result.size.width && !copied && !own.conditions.light.curves &&
            (own.region.has(x / 2, y / 2) ? finish_run<false>(own, x, y, z) : finish_run<true>(own, x, y, z)))
            return;
        ROLLED for (int column = x; column < lesser(x + 4, int(result.size.width)); ++column) finish_pixel(column, y, z);
    }
#endif
};

#ifdef __CUDACC_RTC__
// Finding an item of a batch would be a tenth of each thread's work.
template <class T> struct FinishOne : Finish<T> {
    DEVICE void operator()(int x, int y, int) const { Finish<T>::operator()(x, y, 0); }
};
#else
template <class T> using FinishOne = Finish<T>;
#endif
FUSED_KERNEL(finish, FinishOne)
