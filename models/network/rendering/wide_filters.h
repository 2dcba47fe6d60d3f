// The filters of finish.h on a CPU, for pixels whose taps all lie inside both frames, as nearly all do.
#pragma once

#include "rendering/quads.h"

// Filters the 4x4 pixels from index `first` on. A row's four pixels fill wide vectors, so summing down first saves work.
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

// AxisFilter for four axes at once, in the lanes of a flow: across and down in the first frame, then in the second.
struct WideFilters {
    typedef int Int4 __attribute__((vector_size(16)));
    Float4 landing;
    Int4 fits;

    DEVICE WideFilters(Size size, int x, int y, Float4 flow) {
        const Float4 sides = {float(size.width), float(size.height), float(size.width), float(size.height)};
        const Float4 limit = sides * 0.5f - 2;
        landing = Float4{float(x), float(y), float(x), float(y)} + flow;
        fits = (flow >= -limit) & (flow <= limit) & (landing >= 1) & (landing < sides - 2);  // NaN fails each.
    }

    DEVICE bool are_inside() const {
        unsigned long long halves[2];
        memcpy(halves, &fits, sizeof halves);
        return (halves[0] & halves[1]) == ~0ull;
    }

    template <class Pixels> DEVICE Float4 blend(PairOf<Pixels> frames, Float4 sharpen, Float4 blur, float share) const {
        const Int4 corner = __builtin_convertvector(landing, Int4);
        const Float4 a = landing - __builtin_convertvector(corner, Float4), b = 1 - a, lobe = a * b;
        const Float4 taps[4] = {
            lobe * (-b / 2 - sharpen) + blur * b,
            b + lobe * (1 - 1.5f * a + sharpen) + blur * (a - 2 * b),
            a + lobe * (1 - 1.5f * b + sharpen) + blur * (b - 2 * a),
            lobe * (-a / 2 - sharpen) + blur * a,
        };
        Float4 along[4];
        UNROLL for (int axis = 0; axis < 4; ++axis) along[axis] = Float4{taps[0][axis], taps[1][axis], taps[2][axis], taps[3][axis]};
        const Size size = frames.size;
        const Float4 first = filter_patch(frames.first, size.at(corner[0] - 1, corner[1] - 1), size.width, along[0], along[1]);
        const Float4 second = filter_patch(frames.second, size.at(corner[2] - 1, corner[3] - 1), size.width, along[2], along[3]);
        return exact_mix(first, second, share);
    }
};
