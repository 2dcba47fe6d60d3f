// Captions and logos that stay put (overlays.py).
#pragma once

#include "stillness/changes.h"

// A changed pixel adds 1 to its tile's balance, and an unchanged one takes 2.
template <class T> struct WeighTiles {
    const uint8* changed;
    Size bytes;
    int* balances;
    Size tiles;

    DEVICE void operator()(int x, int y, int) const {
        int balance = 0;
        UNROLL for (int i = 0; i < TILE * TILE / 8; ++i) {
            const int column = TILE / 8 * x + i % (TILE / 8), row = TILE * y + i / (TILE / 8);
            const int of_byte = 3 * count_bits(changed[bytes.clamped(column, row)]) - 2 * 8;
            balance += column < int(bytes.width) && row < int(bytes.height) ? of_byte : 0;
        }
        balances[tiles.at(x, y)] = balance;
    }
};
FUSED_KERNEL(weigh_tiles, WeighTiles)

template <class T> struct FindBusyTiles {
    const int* balances;
    Size tiles;
    uint8* is_amid_motion;

    DEVICE void operator()(int x, int y, int) const {
        constexpr int SIDE = 2 * WINDOW_REACH + 1;
        int balance = 0;
        UNROLL for (int i = 0; i < SIDE * SIDE; ++i) {
            const int column = x + i % SIDE - WINDOW_REACH, row = y + i / SIDE - WINDOW_REACH;
            if (uint32(column) < uint32(tiles.width) && uint32(row) < uint32(tiles.height)) balance += balances[tiles.at(column, row)];
        }
        is_amid_motion[tiles.at(x, y)] = balance > 0;
    }
};
FUSED_KERNEL(find_busy_tiles, FindBusyTiles)

// The unchanged patches and lines that lie amid motion.
template <class T> struct FindCandidates {
    const uint8* changed;
    Size bytes;
    const uint8* is_amid_motion;
    Size tiles;
    SparseMask candidates;

    // What lies outside the frame counts as changed.
    DEVICE uint32 unchanged_around(int x, int y) const { return ~with_neighbours(changed, bytes, x, y, 255); }

    DEVICE uint32 in_patch(int x, int y) const {
        const uint32 own = unchanged_around(x, y);
        const uint32 above = own & unchanged_around(x, y - 1), below = own & unchanged_around(x, y + 1);
        return ((above & (above << 1 | above >> 1)) | (below & (below << 1 | below >> 1))) >> 8 & 255;
    }

    DEVICE uint32 in_line(int x, int y) const {
        static_assert(SHORTEST_LINE <= 9, "a line must not reach past the next byte");
        const uint32 own = unchanged_around(x, y);
        uint32 rows[2 * SHORTEST_LINE - 1], starts = own, found = 0;
        UNROLL for (int i = 0; i < 2 * SHORTEST_LINE - 1; ++i) rows[i] = unchanged_around(x, y + i - (SHORTEST_LINE - 1));
        UNROLL for (int i = 1; i < SHORTEST_LINE; ++i) starts &= (own & 0xffffff) >> i;
        UNROLL for (int top = 0; top < SHORTEST_LINE; ++top) {
            uint32 upright = own;
            UNROLL for (int i = 0; i < SHORTEST_LINE; ++i) upright &= rows[top + i];
            found |= upright | starts << top;
        }
        return found >> 8 & 255;
    }

    DEVICE void operator()(int x, int y, int) const {
        const bool may_have_some = changed[bytes.at(x, y)] != 255 && is_amid_motion[tiles.at(8 * x / TILE, y / TILE)];
        candidates.write_whole(bytes.at(x, y), may_have_some ? in_patch(x, y) | in_line(x, y) : 0);
    }
};
FUSED_KERNEL(find_candidates, FindCandidates)

// Keeps the candidates that stand out.
template <class Pixels> struct FindOverlays {
    PairOf<Pixels> frames;
    const uint8* changed;
    SparseMask candidates;

    DEVICE bool stands_out(int x, int y) const {
        const Float4 ink = pixel(frames.first, frames.size.at(x, y));
        int votes = 0;
        for (int reach = 5; reach <= 20; reach *= 2) {
            // The fifth voter is the pixel itself. It did not change, so it abstains.
            UNROLL for (int i = 0; i < 9; ++i) {
                const int voter = frames.size.clamped(x + reach * (i % 3 - 1), y + reach * (i / 3 - 1));
                if (!bit_at(changed, voter)) continue;
                const float first = change(pixel(frames.first, voter), ink), second = change(pixel(frames.second, voter), ink);
                votes += lesser(first, second) > STANDS_OUT_FROM ? 1 : -1;
            }
        }
        return votes > 0;
    }

    DEVICE void operator()(int x, int y, int) const {
        candidates.keep(x, y, [&](int column, int row) { return stands_out(column, row); });
    }
};
FRAME_KERNEL(find_overlays, FindOverlays)
