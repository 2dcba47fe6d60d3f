// Thin still lines whose pixels flicker (lines.py).
#pragma once

#include "stillness/changes.h"

DEVICE float luma(Float4 colour) { return dot3(colour, Float4{0.299f, 0.587f, 0.114f, 0}); }

// Marks the pixels amid motion that differ from the picture on both sides, in both frames. The mask is twice as high as
// the frame: level lines come first, and then upright ones.
template <class Pixels> struct FindRidges {
    PairOf<Pixels> frames;
    const uint8* is_amid_motion;
    Size tiles;
    SparseMask ridges;

    // `aside` is a step of the index, to the picture beside the line.
    static DEVICE bool is_ridge(const Pixels* frame, int here, int aside) {
        const Float4 own = pixel(frame, here), before = pixel(frame, here - aside), after = pixel(frame, here + aside);
        return differ(own, before, LINE_LEAST_CONTRAST) & differ(own, after, LINE_LEAST_CONTRAST);
    }

    // For a thread with a whole byte, one test rules out most.
    DEVICE bool may_have_ridge(int first, int aside) const {
        if (THREADS_PER_BYTE > 1 || first + 8 + aside > frames.size.cells()) return true;
        Float4 most = {};
        UNROLL for (int i = 0; i < 8; ++i) most = highest(most, absolute(pixel(frames.first, first + i) - pixel(frames.first, first + aside + i)));
        return any_above(most, LINE_LEAST_CONTRAST);
    }

    DEVICE void operator()(int thread, int y, int) const {
        const int x = thread / THREADS_PER_BYTE, first = frames.size.at(8 * x, y);
        const int width = int(frames.size.width), height = int(frames.size.height);
        const bool is_busy = is_amid_motion[tiles.at(8 * x / TILE, y / TILE)];
        const auto mark = [&](int byte, int aside, int across, int down) {
            if (!is_busy || !may_have_ridge(first, aside)) ridges.bits[byte] = 0;
            else ridges.write(byte, [&](int bit) {
                const bool fits = y >= down && y < height - down && 8 * x + bit >= across && 8 * x + bit < width - across;
                return fits && is_ridge(frames.first, first + bit, aside) && is_ridge(frames.second, first + bit, aside);
            });
        };
        mark(ridges.bytes.at(x, y), LINE_SIDE * width, LINE_REACH, LINE_SIDE);
        mark(ridges.bytes.at(x, height + y), LINE_SIDE, LINE_SIDE, LINE_REACH);
    }
};
FRAME_KERNEL(find_ridges, FindRidges)

// Keeps the ridges whose stretch is part of a line.
template <class Pixels> struct FindLineMiddles {
    PairOf<Pixels> frames;
    SparseMask ridges;

    DEVICE const Pixels* frame(int side) const { return side ? frames.second : frames.first; }

    // `along` is a step of the index, to the line's next pixel.
    DEVICE bool is_middle(int here, int along, int aside) const {
        constexpr int LENGTH = 2 * LINE_REACH + 1;
        float contrasts[2][2] = {}, changes[3] = {}, unevenness[2] = {};
        const float middles[2] = {luma(pixel(frames.first, here)), luma(pixel(frames.second, here))};
        for (int step = 0; step < LENGTH; ++step) {
            const int at = here + (step - LINE_REACH) * along;
            float lumas[2][3];
            UNROLL for (int side = 0; side < 2; ++side) {
                Float4 across[3];
                UNROLL for (int i = 0; i < 3; ++i) lumas[side][i] = luma(across[i] = pixel(frame(side), at + (i - 1) * aside));
                UNROLL for (int i = 0; i < 2; ++i) contrasts[side][i] += change(across[1], across[2 * i]);
                unevenness[side] += fabsf(lumas[side][1] - middles[side]);
            }
            UNROLL for (int i = 0; i < 3; ++i) changes[i] += fabsf(lumas[0][i] - lumas[1][i]);
        }
        const float contrast = lesser(lesser(contrasts[0][0], contrasts[0][1]), lesser(contrasts[1][0], contrasts[1][1]));
        const float flicker = greater(changes[1], greater(unevenness[0], unevenness[1])) / LENGTH;
        return contrast / LENGTH > LINE_MARGIN * greater(flicker, LINE_FLICKER) &&
               lesser(changes[0], changes[2]) > changes[1] + LENGTH * LINE_SIDE_CHANGE;
    }

    DEVICE void operator()(int x, int y, int) const {
        const int width = int(frames.size.width), height = int(frames.size.height);
        ridges.keep(x, y, [&](int column, int row) {
            const bool is_level = row < height;
            const int here = frames.size.at(column, is_level ? row : row - height);
            return is_middle(here, is_level ? 1 : width, LINE_SIDE * (is_level ? width : 1));
        });
    }
};
FRAME_KERNEL(find_line_middles, FindLineMiddles)

// Adds each marked pixel's whole stretch to the overlays.
template <class T> struct AddLines {
    const uint8 *level, *upright;
    SparseMask overlays;

    DEVICE void operator()(int x, int y, int) const {
        static_assert(LINE_REACH <= 8, "a stretch must not reach past the next byte");
        const Size bytes = overlays.bytes;
        const uint32 middles = with_neighbours(level, bytes, x, y, 0);
        uint32 found = 0;
        // No middle lies in the first or last row, so repeating those adds none.
        UNROLL for (int i = -LINE_REACH; i <= LINE_REACH; ++i) found |= upright[bytes.at(0, clamp(y + i, 0, int(bytes.height) - 1)) + int64(x)];
        if (middles) UNROLL for (int i = -LINE_REACH; i <= LINE_REACH; ++i) found |= middles >> (8 + i);
        overlays.write_whole(bytes.at(x, y), overlays.bits[bytes.at(x, y)] | (found & 255));
    }
};
FUSED_KERNEL(add_lines, AddLines)
