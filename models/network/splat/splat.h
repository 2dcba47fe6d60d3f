// Before and after the op that renders for `splat` (plain.py).
#pragma once

#include "rendering/finish.h"

// The flow in pixels of one direction's state.
DEVICE Float4 pixel_flow(const float* state, Size cells, int direction, int x, int y) {
    const Bilinear at = upsampling<CELL>(cells, x, y);
    const float* corner = state + STATE_CHANNELS * (direction * cells.cells() + at.corner);
    const int right = STATE_CHANNELS * at.right, down = STATE_CHANNELS * at.down;
    return at.blend(load4(corner), load4(corner + right), load4(corner + down), load4(corner + down + right)) * float(CELL);
}

// Both frames and both flows, as the op takes them.
template <class T> struct DraftInputs {
    FramePair frames;
    const float* state;
    Size cells;
    Planes pictures, flows;

    DEVICE void operator()(int x, int y, int side) const {
        pictures.write(x, y, side, pixel(side ? frames.second : frames.first, frames.size.at(x, y)));
        flows.write(x, y, side, pixel_flow(state, cells, side, x, y));
    }
};
FUSED_KERNEL(draft_inputs, DraftInputs)

template <class T> struct FinishDraft {
    FramePair frames;
    const uint8 *frozen, *overlays;
    const float* state;
    Size cells;
    double time;
    Planes moved, result;

    DEVICE Float4 fetch(const float* frame, int x, int y, Float4 flow) const {
        return Bilinear(frames.size, x + flow[0], y + flow[1]).four(frame);
    }

    DEVICE void operator()(int x, int y, int) const {
        const int here = frames.size.at(x, y);
        const float t = float(time);
        const Float4 flow0 = pixel_flow(state, cells, 0, x, y), flow1 = pixel_flow(state, cells, 1, x, y);
        const Float4 velocity = (flow0 - flow1) * 0.5f;
        const Float4 flow = flows(Float4{velocity[0], velocity[1], velocity[0], velocity[1]}, t);
        Float4 colour = moved.read(x, y, 0);
        if (colour[0] == 0 && colour[1] == 0 && colour[2] == 0 && colour[3] == 0)
            colour = mix(fetch(frames.first, x, y, flow0 * -t), fetch(frames.second, x, y, flow1 * (t - 1)), t);
        if (t == 0 || t == 1 || bit_at(overlays, here) || is_certainly_still(frozen, frames.size, x, y, flow, true))
            colour = exact_mix(pixel(frames.first, here), pixel(frames.second, here), t);
        result.write(x, y, 0, colour);
    }
};
FUSED_KERNEL(finish_draft, FinishDraft)
