// The last steps when the network looks at smaller copies of the frames (`finish_enlarged` in pixels.py).
#pragma once

#include "rendering/finish.h"

// The final path and the logit for staying put of each pixel of the copies.
template <class T> struct PixelPaths {
    const T* prediction;
    const float* bias;
    Paths coarse, fine;
    float* staying;
    Region region;

    DEVICE void operator()(int x, int y, int) const {
        const PixelPrediction own(PixelPath::upsampled(coarse, x, y), prediction, bias, fine.size, x, y, !region.has(x / 2, y / 2));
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

    DEVICE void operator()(int x, int y, int) const {
        const float t = *time, factor = float(frames.size.width) / float(paths.size.width);
        const Bilinear at(paths.size, (x + 0.5f) / factor - 0.5f, (y + 0.5f) / factor - 0.5f);
        const Float4 flow = flows(at.four(paths.velocities) * factor, t);
        if (is_certainly_still(frozen, frames.size, x, y, flow) || bit_at(overlays, frames.size.at(x, y)))
            return result.write(x, y, 0, cross_fade(frames, x, y, t));
        const Conditions own = conditions.item(0);
        const Float4 moved = warp_and_blend(frames, own, x, y, flow, Float4{} + ENLARGED_SHARPENING, Float4{}, at.one(paths.mask_logit), t);
        const Stay stay(frames, own, x, y, t, holding);
        const Float4 colour = exact_mix(moved, stay.held, stay.share(urge_to_stay(at.one(staying))));
        result.write(x, y, 0, bit_at(frozen, frames.size.at(x, y)) ? without_faint_change(colour, frames, x, y, t) : colour);
    }
};
FRAME_KERNEL(finish_enlarged, FinishEnlarged)
