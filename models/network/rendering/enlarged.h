// The last steps when the network looks at smaller copies of the frames (`finish_enlarged` in pixels.py).
#pragma once

#include "rendering/finish.h"

// The final path and the logit for staying put of each pixel of the copies.
template <class T> struct PixelPaths {
    const T* prediction;
    const float* bias;
    Paths coarse, fine;
    float* staying;

    DEVICE void operator()(int x, int y, int) const {
        const PixelPrediction own(prediction, bias, coarse, x, y);
        fine.write(x, y, own.velocities, own.mask_logit);
        staying[fine.size.at(x, y)] = own.values[STAYING_AT];
    }
};
FUSED_KERNEL(pixel_paths, PixelPaths)

template <class Pixels> struct FinishEnlarged {
    PairOf<Pixels> frames;
    Conditions conditions;
    const uint8 *frozen, *overlays;
    const float* time;
    Paths paths;
    const float* staying;
    int64 holding;
    Planes result;

    DEVICE Float4 blend(Light light, int x, int y, Float4 flow, const Bilinear& at, float t) const {
        const float share = second_frame_share(at.one(paths.mask_logit) + conditions.in_view_logit(frames.size, x, y, flow), t);
#ifndef __CUDACC_RTC__
        if (const WideFilters both(frames.size, x, y, flow); both.are_inside() && !light.curves)
            return both.blend(frames, Float4{} + ENLARGED_SHARPENING, Float4{}, share);
#endif
        const FilterOf<Pixels> first(frames.first, frames.size, x, y, flow[0], flow[1], ENLARGED_SHARPENING, 0);
        const FilterOf<Pixels> second(frames.second, frames.size, x, y, flow[2], flow[3], ENLARGED_SHARPENING, 0);
        return exact_mix(light.even(first.apply(), 0, t), light.even(second.apply(), 1, t), share);
    }

    DEVICE void operator()(int x, int y, int) const {
        const float t = *time, factor = float(frames.size.width) / float(paths.size.width);
        const Bilinear at(paths.size, (x + 0.5f) / factor - 0.5f, (y + 0.5f) / factor - 0.5f);
        const Float4 flow = flows(at.four(paths.velocities) * factor, t);
        if (is_certainly_still(frozen, frames.size, x, y, flow) || bit_at(overlays, frames.size.at(x, y)))
            return result.write(x, y, 0, cross_fade(frames, x, y, t));
        const Conditions own = conditions.item(0);
        const Stay stay(frames, own, x, y, t, holding);
        result.write(x, y, 0, exact_mix(blend(own.light, x, y, flow, at, t), stay.held, stay.share(urge_to_stay(at.one(staying)))));
    }
};
FRAME_KERNEL(finish_enlarged, FinishEnlarged)
