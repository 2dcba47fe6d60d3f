// The adaptive warp of both frames, and their blend. Nearly all pixels have every tap inside both, and take a short cut.
#pragma once

#include "paths/paths.h"
#include "rendering/unwarped.h"

// Filters the 4x4 pixels from index `first` on.
#ifdef __CUDACC_RTC__
template <class Pixels> DEVICE Float4 filter_patch(const Pixels* frame, int first, int64 width, Float4 taps, Float4 row_taps) {
    constexpr int PER_PIXEL = sizeof(Pixels) == sizeof(float) ? 4 : 1;
    const Pixels* row = frame + PER_PIXEL * int64(first);
    Float4 result = {};
    UNROLL for (int j = 0; j < 4; ++j, row += PER_PIXEL * width)
        result = result + (pixel(row, 0) * taps[0] + pixel(row, 1) * taps[1] + pixel(row, 2) * taps[2] + pixel(row, 3) * taps[3]) * row_taps[j];
    return result;
}
#else
// A row's four pixels fill wide vectors, so summing down first saves work.
DEVICE Float4 filter_patch(const float* frame, int first, int64 width, Float4 taps, Float4 row_taps) {
    const float* row = frame + 4 * int64(first);
    Float8 left = {}, right = {};
    UNROLL for (int j = 0; j < 4; ++j, row += 4 * width) left += load8(row) * row_taps[j], right += load8(row + 8) * row_taps[j];
    return (low_half(left) * taps[0] + high_half(left) * taps[1]) + (low_half(right) * taps[2] + high_half(right) * taps[3]);
}

// The taps sum to 1, so it filters the levels, and turns only the result into a colour.
DEVICE Float4 filter_patch(const Packed* frame, int first, int64 width, Float4 taps, Float4 row_taps) {
    typedef Packed Row __attribute__((vector_size(32)));
    typedef int Halves __attribute__((vector_size(32)));  // two for each pixel, the lower one first
    constexpr Packed RED = LAST_PACKED_LEVEL, BLUE = RED << 2 * PACKED_BITS;
    constexpr float LEVEL = float(PACKED_SPAN) / (1 << PACKED_BITS), BLUE_LEVEL = LEVEL / (1 << (2 * PACKED_BITS - 32));
    Float8 red_blue = {}, green = {};
    UNROLL for (int j = 0; j < 4; ++j) {
        Row row;
        memcpy(&row, frame + first + j * width, sizeof row);
        red_blue += __builtin_convertvector(Halves(row & (RED | BLUE)), Float8) * row_taps[j];
        green += __builtin_convertvector(Halves(row >> PACKED_BITS & RED), Float8) * row_taps[j];
    }
    const Float8 each_twice = {taps[0], taps[0], taps[1], taps[1], taps[2], taps[2], taps[3], taps[3]};
    red_blue *= each_twice, green *= each_twice;
    const Float4 rb = low_half(red_blue) + high_half(red_blue), g = low_half(green) + high_half(green);
    const Float4 levels = Float4{rb[0], g[0], rb[1], g[1]} + Float4{rb[2], g[2], rb[3], g[3]};
    return levels * Float4{LEVEL, LEVEL, BLUE_LEVEL, 0} + Float4{LOWEST_PACKED, LOWEST_PACKED, LOWEST_PACKED, 1};
}
#endif

// NaN fails each test.
DEVICE bool has_all_taps(Size size, Float4 place, Float4 flow) {
    const Float4 sides = for_both_frames(size.width, size.height), landing = place + flow;
    return all_at_most(highest(absolute(flow) - (sides * 0.5f - 2.0f), landing - (sides - 3.0f)), Float4{}) & all_at_most(Float4{} + 1.0f, landing);
}

// AxisFilter for four axes at once. Everything lies in the lanes of a flow.
struct Taps {
    Int4 corner;
    Float4 along[4];

    DEVICE Taps(Float4 landing, Float4 sharpen, Float4 blur) : corner(truncated(landing)) {
        const Float4 a = landing - as_floats(corner), b = Float4{} + 1.0f - a, lobe = a * b, inner = sharpen + 1.0f;
        const Float4 taps[4] = {
            blur * b - lobe * (b * 0.5f + sharpen),
            b + lobe * (inner - a * 1.5f) + blur * (a - b * 2.0f),
            a + lobe * (inner - b * 1.5f) + blur * (b - a * 2.0f),
            blur * a - lobe * (a * 0.5f + sharpen),
        };
        UNROLL for (int axis = 0; axis < 4; ++axis) along[axis] = Float4{taps[0][axis], taps[1][axis], taps[2][axis], taps[3][axis]};
    }

    DEVICE int start(Size size, int lane) const { return size.at(corner[lane] - 1, corner[lane + 1] - 1); }
    template <class Pixels> DEVICE Colours apply(PairOf<Pixels> frames) const {
        const Size size = frames.size;
        return {filter_patch(frames.first, start(size, 0), size.width, along[0], along[1]),
                filter_patch(frames.second, start(size, 2), size.width, along[2], along[3])};
    }
};

DEVICE Float4 blend_in_even_light(Colours warped, Light light, float share, float t) {
    warped = warped.in_even_light(light, t);
    return exact_mix(warped.first, warped.second, share);
}

template <class Pixels>
DEVICE Float4 blend_at_an_edge(PairOf<Pixels> frames, Conditions conditions, int x, int y, Float4 flow, Float4 sharpen, Float4 blur,
                               float mask_logit, float t) {
    const Colours warped = {FilterOf<Pixels>(frames.first, frames.size, x, y, flow[0], flow[1], sharpen[0], blur[0]).apply(),
                            FilterOf<Pixels>(frames.second, frames.size, x, y, flow[2], flow[3], sharpen[2], blur[2]).apply()};
    return blend_in_even_light(warped, conditions.light, second_frame_share(mask_logit + conditions.in_view_logit(frames.size, x, y, flow), t), t);
}

template <class Pixels>
DEVICE Float4 warp_and_blend(PairOf<Pixels> frames, Conditions conditions, int x, int y, Float4 flow, Float4 sharpen, Float4 blur,
                             float mask_logit, float t) {
    const Float4 place = for_both_frames(x, y);
    if (!has_all_taps(frames.size, place, flow)) return blend_at_an_edge(frames, conditions, x, y, flow, sharpen, blur, mask_logit, t);
    const float share = second_frame_share(mask_logit, t);  // Its long chain of steps overlaps the filters.
    return blend_in_even_light(Taps(place + flow, sharpen, blur).apply(frames), conditions.light, share, t);
}
