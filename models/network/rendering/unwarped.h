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

// SHARP takes the adaptive warp's filter in place of a bilinear one.
template <bool SHARP> struct Unwarped {
    Float4 first, second;

    template <class Pixels> static DEVICE Float4 fetch(const Pixels* frame, Size size, int x, int y, float u, float v) {
        if constexpr (SHARP) return FilterOf<Pixels>(frame, size, x, y, u, v, SHARPENING, 0).apply();
        else return sample_frame(frame, size, x + u, y + v);
    }

    template <class Pixels> DEVICE Unwarped(PairOf<Pixels> frames, Light light, Float4 flow, int x, int y, float t) {
        const Size size = frames.size;
        if (flow[0] == flow[2] && flow[1] == flow[3]) {
            first = light.even(pixel(frames.first, size.at(x, y)), 0, t), second = light.even(pixel(frames.second, size.at(x, y)), 1, t);
            return;
        }
        const Float4 early = light.even(fetch(frames.first, size, x, y, flow[0], flow[1]), 0, t);
        const Float4 late = light.even(fetch(frames.second, size, x, y, flow[2], flow[3]), 1, t);
        first = exact_mix(early, late, size.outside(x + flow[0], y + flow[1]));
        second = exact_mix(late, early, size.outside(x + flow[2], y + flow[3]));
    }
};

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
