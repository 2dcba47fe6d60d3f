// What a pixel shows if it stays put, or moves with an overlay that rolls (`SourcePair` in pixels.py).
#pragma once

#include "common/filters.h"
#include "light/light.h"

struct OverlayFlow {
    const float* velocities;  // two for each cell, in pixels of the copies that the network sees. It may be null.
    Size cells;
    int64 doublings;  // from those copies to the frames at hand

    DEVICE OverlayFlow item(int z) const { return {velocities ? velocities + 2 * cells.before(z) : nullptr, cells, doublings}; }

    // To the first frame and to the second.
    DEVICE Float4 at(int x, int y, float t) const {
        if (!velocities) return Float4{};
        const float* own = velocities + 2 * cells.at(x / CELL >> doublings, y / CELL >> doublings);
        return Float4{own[0], own[1], own[0], own[1]} * Float4{-t, -t, 1 - t, 1 - t} * float(1 << doublings);
    }
};

// What the two frames give one pixel.
struct Colours {
    Float4 first, second;

    DEVICE Colours in_even_light(Light light, float t) const {
        return light.curves ? Colours{light.even(first, 0, t), light.even(second, 1, t)} : *this;
    }
};

// SHARP takes the adaptive warp's filter in place of a bilinear one.
template <bool SHARP, class Pixels> DEVICE Colours unwarped(PairOf<Pixels> frames, Light light, Float4 flow, int x, int y, float t) {
    const Size size = frames.size;
    if (flow[0] == flow[2] && flow[1] == flow[3])
        return Colours{pixel(frames.first, size.at(x, y)), pixel(frames.second, size.at(x, y))}.in_even_light(light, t);
    const auto fetch = [&](const Pixels* frame, float u, float v) {
        return SHARP ? FilterOf<Pixels>(frame, size, x, y, u, v, SHARPENING, 0).apply() : sample_frame(frame, size, x + u, y + v);
    };
    const Colours ends = Colours{fetch(frames.first, flow[0], flow[1]), fetch(frames.second, flow[2], flow[3])}.in_even_light(light, t);
    return {exact_mix(ends.first, ends.second, size.outside(x + flow[0], y + flow[1])),
            exact_mix(ends.second, ends.first, size.outside(x + flow[2], y + flow[3]))};
}

// All that rendering knows of a pair beside its frames and its paths.
struct Conditions {
    Light light;
    OverlayFlow overlay;
    double in_view_weight;  // IN_VIEW_LOGIT or 0

    DEVICE Conditions item(int z) const { return {light.if_needed(), overlay.item(z), in_view_weight}; }
    DEVICE float in_view_logit(Size size, int x, int y, Float4 flow) const {
        return float(in_view_weight) * (size.outside(x + flow[0], y + flow[1]) - size.outside(x + flow[2], y + flow[3]));
    }
};
